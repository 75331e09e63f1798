// Builds and runs the program, and does both again whenever a source file changes. Arguments go to the program.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, watch } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** One save in an editor can be several changes to a file. */
const QUIET_MS = 200;

const pathTo = (file) => fileURLToPath(new URL(`../${file}`, import.meta.url));
let running;
let isEnding = false;
let restarts = Promise.resolve();
let timer;
let watchers = [];

function start(file, args) {
  const child = spawn(process.execPath, [pathTo(file), ...args], { stdio: 'inherit' });
  running = { child, exited: once(child, 'exit') };
  return running.exited;
}

async function restart() {
  running?.child.kill();
  await running?.exited;
  if (isEnding) return;
  const [code] = await start('scripts/build.mjs', ['--if-stale']);
  if (isEnding) return;
  if (code === 0) start('bin/uhaa.js', process.argv.slice(2));
  else console.error('The build failed. Fix the error above and save a file to try again.');
}

/** On Linux, Node 20's recursive watch loses a file once an editor has replaced it, so each folder is watched. */
function watchFolders(folder) {
  const inside = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isDirectory());
  return [watch(folder, onChange), ...inside.flatMap(({ name }) => watchFolders(join(folder, name)))];
}

function stopWatching() {
  clearTimeout(timer);
  for (const watcher of watchers) watcher.close();
}

function onChange() {
  clearTimeout(timer);
  timer = setTimeout(queueRestart, QUIET_MS);
}

function queueRestart() {
  // The change may have been a new folder.
  stopWatching();
  watchers = watchFolders(pathTo('src'));
  restarts = restarts.then(restart);
}

for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    isEnding = true;
    stopWatching();
    running?.child.kill(signal);
  });
}
queueRestart();
