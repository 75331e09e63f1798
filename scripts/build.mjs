// Installs what is missing, then builds dist/.
//   --if-stale      build only if the sources have changed
//   --dev           install the development tools even if there is nothing to build
//   --install-only  install the development tools, and build nothing
// It imports only Node's own modules, because on a fresh clone there are no others.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const BUILD_INPUTS = ['src', 'scripts', 'tsconfig.json', 'package.json', 'package-lock.json'];
const BUILD_STAMP = 'dist/.inputs';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** Output goes to stderr: stdout belongs to whatever asked for the build, such as `npm pack --json`. */
function run(command, args, options = {}) {
  const { status, error } = spawnSync(command, args, { stdio: ['ignore', 2, 2], ...options });
  if (error) throw error;
  if (status !== 0) process.exit(status ?? 1);
}

function readJson(file) {
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
}

/** Optional packages are other platforms' binaries, which npm leaves out. */
function isInstalled(withTools) {
  return Object.entries(readJson('package-lock.json')?.packages ?? {})
    .filter(([path, { optional, devOptional, dev }]) => path && !optional && !devOptional && (withTools || !dev))
    .every(([path, { version }]) => readJson(join(path, 'package.json'))?.version === version);
}

function install() {
  // The npm that started this script passes its own flags down, and --global, --omit or --dry-run would spoil this one.
  const flags = [
    '--include=dev',
    '--include=optional',
    '--no-global',
    '--location=project',
    '--no-dry-run',
    '--prefix=.',
    '--ignore-scripts',
  ];
  run('npm', ['ci', ...flags, '--no-audit', '--no-fund', '--loglevel=error'], { shell: process.platform === 'win32' });
}

function filesIn(path) {
  if (!existsSync(path)) return [];
  if (!statSync(path).isDirectory()) return [path];
  return readdirSync(path)
    .sort()
    .flatMap((name) => filesIn(join(path, name)));
}

function digestOfInputs() {
  const hash = createHash('sha256');
  for (const file of BUILD_INPUTS.flatMap(filesIn)) hash.update(`${file}\0`).update(readFileSync(file));
  return hash.digest('hex');
}

function build() {
  rmSync('dist', { recursive: true, force: true });
  // Types are checked by `npm run typecheck`.
  run(process.execPath, ['node_modules/typescript/bin/tsc', '--noCheck']);
  run(process.execPath, ['scripts/build-console.mjs']);
  run(process.execPath, ['scripts/build-cli.mjs']);
  run(process.execPath, ['scripts/build-hermes.mjs']);
}

/**
 * To prepare a git URL, npm runs a second npm here, which inherits --global and links this scratch clone in the very
 * place where the first is about to unpack. package.json bundles one dependency so that nothing is unpacked meanwhile.
 */
function undoGlobalLink() {
  const { _PACOTE_NO_PREPARE_: isFromGit, npm_config_global_prefix: prefix = '' } = process.env;
  const link = join(prefix, process.platform === 'win32' ? '' : 'lib', 'node_modules', 'uhaa-proxy');
  if (!isFromGit || !existsSync(link) || realpathSync(link) !== process.cwd()) return;
  rmSync(link);
  mkdirSync(link);
}

undoGlobalLink();
const digest = digestOfInputs();
const hasFlag = (flag) => process.argv.includes(flag);
const mustBuild = !hasFlag('--install-only') && (!hasFlag('--if-stale') || readJson(BUILD_STAMP) !== digest);
if (!isInstalled(mustBuild || hasFlag('--dev') || hasFlag('--install-only'))) install();
if (mustBuild) {
  build();
  writeFileSync(BUILD_STAMP, JSON.stringify(digest));
}
