// The only file that loads the MCP SDK, which takes a quarter of a second. Import it with `import()`.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { VERSION } from '../../base/version.ts';
import type { Endpoint } from './endpoint.ts';

export { ListToolsResultSchema, McpError } from '@modelcontextprotocol/sdk/types.js';

// Each client would otherwise build a validator of its own.
const jsonSchemaValidator = new AjvJsonSchemaValidator();

export function createClient(): Client {
  return new Client({ name: 'uhaa-proxy', version: VERSION }, { jsonSchemaValidator });
}

export function createTransport(endpoint: Endpoint, userAgent: string): StreamableHTTPClientTransport {
  return new StreamableHTTPClientTransport(new URL(endpoint.address), {
    fetch: (_url, init) => endpoint.fetch(init, userAgent),
  });
}
