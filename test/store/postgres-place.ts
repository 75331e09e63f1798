import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { onTestFinished } from 'vitest';
import { newHome } from './fixtures.ts';

export const server = process.env.UHAA_TEST_POSTGRES ?? '';
if (!server)
  throw new Error('Set UHAA_TEST_POSTGRES to the URL of a PostgreSQL database in which schemas may be made.');

export async function run(connectionString: string, text: string) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  return client.query(text).finally(() => client.end());
}

/** A schema of its own, dropped when the test ends. */
export async function newPlace() {
  const schema = `uhaa_test_${randomBytes(6).toString('hex')}`;
  await run(server, `CREATE SCHEMA ${schema}`);
  onTestFinished(async () => void (await run(server, `DROP SCHEMA ${schema} CASCADE`)));
  const url = new URL(server);
  url.searchParams.set('options', `-c search_path=${schema}`);
  return { home: newHome(), store: url.href };
}

/** The URL of a user of its own, whose schema has its name. The URLs of two differ in nothing else. */
export async function newUser() {
  const url = new URL(server);
  url.username = `uhaa_test_${randomBytes(6).toString('hex')}`;
  url.password = 'test';
  const user = url.username;
  await run(server, `CREATE ROLE ${user} LOGIN PASSWORD 'test'; CREATE SCHEMA AUTHORIZATION ${user}`);
  onTestFinished(async () => void (await run(server, `DROP SCHEMA ${user} CASCADE; DROP ROLE ${user}`)));
  return url.href;
}
