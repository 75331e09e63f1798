import { expect, it } from 'vitest';
import { findCredentials } from '../../src/credentials/find.ts';
import { GITHUB, KEY_LINES, PRIVATE_KEY, random } from './made-up.ts';

const R = random(32);
const HEX = Buffer.from(R).toString('hex').slice(0, 40).replaceAll('4', 'e').replaceAll('5', 'c');
const UUID = '3f2b8c1e-7a4d-4e9b-b6c2-91d5e0a7f3c8';
const valuesIn = (text: string) => findCredentials(text).map(({ start, end }) => text.slice(start, end));
/** A tool's result is often JSON, with the text inside it. */
const nested = (text: string) => JSON.stringify({ output: `first\n${text}\nlast` });

it.each([
  ['github_token', GITHUB],
  ['anthropic_key', `sk-ant-api03-${random(80)}`],
  ['api_key', `sk-proj-${random(48)}`],
  ['aws_key_id', `AKIA${random(16).toUpperCase()}`],
  ['google_key', `AIza${random(35)}`],
  ['slack_token', `xoxb-1234-5678-${random(24)}`],
  ['stripe_key', `sk_live_${random(24)}`],
  ['jwt', `eyJ${random(20)}.eyJ${random(40)}.${random(43)}`],
])('finds a %s by its format, with no name', (kind, value) => {
  for (const text of [value, `use ${value}.`, nested(value)]) {
    expect(findCredentials(text)).toMatchObject([{ kind }]);
    expect(valuesIn(text)).toEqual([value]);
  }
});

// The secret stands between « and ».
it.each([
  `./.env:3:API_KEY=«${R}»`,
  `     3→STRIPE_KEY=«${HEX}»`,
  `PATH=/bin\0DB_PASSWORD=«hunter2»\0HOME=/root`,
  'export PGPASSWORD="«correct horse battery»"',
  'SMTP_PASS=«swordfish»',
  'DB_PASSWORD=«p@ss.w0rd!(x»',
  `SECRET_KEY='«django-insecure-a&b#1)x%9^k»'`,
  `AWS_SECRET_ACCESS_KEY=«/${random(20)}+${random(18)}»`,
  `aws_secret_access_key = «${random(40)}»`,
  `HEROKU_API_KEY=«${UUID}»`,
  '  jwt_secret: "«s3cr3t-value»"',
  '  password: «Tr0ub4dor» # rotated',
  `- name: DB_PASSWORD\n  value: «${R}»`,
  'password    «hunter2024»',
  `|  SecretAccessKey |  «${R}»  |`,
  `{"refresh_token": "«1//0${R}»", "type": "user"}`,
  `const apiKey = '«${R}»';`,
  `//registry.example.com/:_authToken=«${R}»`,
  `machine example.com login ann password «${R}»`,
  'postgres://app:«p@ss:w0rd»@db.internal:5432/app',
  'redis://:«swordfish»@cache',
  `https://«${HEX}»@o1.ingest.example.com/5`,
  `https://api.example.com/v1?access_token=«${R}»&page=2`,
  'Server=db;User Id=app;Password=«swordfish»;Encrypt=true',
  '<password>«hunter2024»</password>',
  `curl -H "Authorization: Bearer «${R}»" example.com`,
  'curl -u ann:«hunter2024» example.com',
  'mysql -u root -p«hunter2024» app',
  `deploy --token «${R}» --yes`,
  `SLACK_URL=https://hooks.slack.com/services/«T01/B02/${R}»`,
  'my password is «hunter2024»',
  `**API key:** «${R}»`,
  `Unseal Key 1: «${R}»`,
  `GH_PAT=«${HEX}»`,
  'DB_PW=«hunter2024»',
  'DBPASS_PROD=«hunter2024»',
  'DB_PASSWORD=«(7hunter!Two»',
  'DB_PASSWORD=«Nowhere»',
  `SECRET_KEY=«+${R}=»`,
  'JWT_SECRET="«correct horse battery»"',
  '.env-13-SMTP_PASS=«swordfish»',
  '  password: «swordfish»\r\n  port: 1',
  'password = «hunter2024» ; live',
  '  password: |\n    «hunter2024»',
  'variable "db_password" {\n  default = "«hunter2024»"',
  '{"Name": "/app/password", "Type": "SecureString", "Value": "«hunter2024»"}',
  `API_KEY: \${API_KEY:-«${R}»}`,
  `<reminder>TOKEN=«${R}»</reminder>`,
  'requirepass «swordfish»',
  "CREATE USER app WITH PASSWORD '«swordfish»';",
  'az login -u app -p «hunter2024»',
  // A terminal's colours, and the escapes of Go, .NET and PHP.
  `\x1b[01;31m\x1b[KAPI_KEY\x1b[m\x1b[K=«${R}»\x1b[m`,
  `/v1?a=1\\u0026token=«${R}»\\u0026b=2`,
  '{\\u0022password\\u0022: \\u0022«hunter\\u002B2024»\\u0022}',
  'postgres:\\/\\/app:«hunter2024»@db\\/app',
])('finds the secret in %j', (marked) => {
  const [text, value] = [marked.replace(/[«»]/g, ''), /«(.*)»/.exec(marked)?.[1]];
  expect(valuesIn(text)).toEqual([value]);
  expect(valuesIn(nested(text))).toEqual([JSON.stringify(value).slice(1, -1)]);
});

it('finds each line of a private key, also with line numbers, in JSON, or cut short', () => {
  const numbered = PRIVATE_KEY.replace(/^/gm, '/home/ann/deploy.pem:12:');
  for (const text of [PRIVATE_KEY, numbered, nested(PRIVATE_KEY)]) expect(valuesIn(text)).toEqual(KEY_LINES);
  expect(valuesIn(PRIVATE_KEY.split('\n', 2).join('\n'))).toEqual(KEY_LINES.slice(0, 1));
  const escaped = (text: string) => text.replaceAll('+', '\\u002B');
  expect(valuesIn(escaped(nested(PRIVATE_KEY)))).toEqual(KEY_LINES.map(escaped));
});

it("never takes the JSON between a call's arguments for a value", () => {
  expect(valuesIn(JSON.stringify({ command: "grep 'DB_PASSWORD='|wc", why: "it's needed" }))).toEqual([]);
});

it.each(['\\', 'password>', `\n${PRIVATE_KEY.split('\n', 2).join('\n')}`])('is not slowed by a run of %j', (unit) => {
  const before = process.cpuUsage();
  findCredentials(PRIVATE_KEY.split('\n')[0] + unit.repeat(300_000 / unit.length));
  expect(process.cpuUsage(before).user).toBeLessThan(2_000_000);
});

it.each([
  `commit ${HEX}`,
  `request_id: ${UUID}`,
  `"integrity": "sha512-${random(86)}=="`,
  random(400),
  'sk-ecdsa-sha2-nistp256@openssh.com',
  `task-${R}`,
  "password = form.get('password')",
  'API_KEY=your-key-here',
  'API_KEY=<API_KEY>',
  'OPENAI_API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx',
  `DB_PASSWORD=\${DB_PASSWORD}`,
  'TOKEN=$(cat token.txt)',
  'TOKEN=os.getenv("TOKEN")',
  'token: process.env.GITHUB_TOKEN',
  'const secret = base64Secret',
  'password: Uint8Array',
  'password: "Enter your password"',
  'POSTGRES_PASSWORD=postgres',
  'postgres://user:password@localhost/db',
  'http://localhost:3000/@scope/name',
  'PASSWORD_FILE=/run/secrets/db',
  'PWD=/home/ann/project2',
  'max_tokens: 128000',
  'TOKEN_URL=https://example.com/oauth2/token',
  `PUBLIC_KEY=${R}`,
  `"nextPageToken": "${R}"`,
  'STORAGE_KEY="user-settings"',
  'PASS: test_login_2',
  'The password is incorrect.',
  'mysql -u root -p app_production',
  '"next-auth": "5.0.0-beta.25"',
  'GOOGLE_APPLICATION_CREDENTIALS=service-account.json',
  'secrets.env-13-LOG_LEVEL=verbose1',
  'a.token=null,a.keyCode=13,b.secret=c.d(e1)',
  'header = "-----BEGIN RSA PRIVATE KEY-----"',
])('leaves %j alone', (text) => {
  expect([valuesIn(text), valuesIn(nested(text))]).toEqual([[], []]);
});
