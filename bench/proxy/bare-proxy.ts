// The yardstick: a proxy that reads nothing and records nothing.
import httpProxy from '@fastify/http-proxy';
import Fastify from 'fastify';

const [port, upstream = ''] = process.argv.slice(2);
await Fastify()
  // By default the 129th stream would wait for a free connection.
  .register(httpProxy, { upstream, undici: { connections: null } })
  .listen({ host: '127.0.0.1', port: Number(port) });
