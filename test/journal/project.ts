import { execFileSync } from 'node:child_process';
import { lstatSync, mkdirSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { findJournal } from '../../src/journal/journal.ts';
import { Recorder } from '../../src/journal/recorder.ts';
import { applyUndo } from '../../src/journal/undo.ts';
import { planUndo, type UndoOptions } from '../../src/journal/undo-plan.ts';
import { scratchHome } from '../support/cli.ts';

export const TOTALS = { requests: 2, inputTokens: 900, outputTokens: 100, usd: 0.25, unpriced: 0, estimated: 0 };
export const REPOSITORY = 'git init -q -b main; echo one > a.txt; git add -A; git commit -qm one';
const AUTHOR = '[user]\nname = test\nemail = test@example.com\n[protocol "file"]\nallow = always\n';

/** Every path with its mode and bytes, read without the journal's code. */
export function contentOf(folder: string, skip = /\.git$/): Record<string, string> {
  const found: Record<string, string> = {};
  const visit = (path: string) => {
    const location = Buffer.from(folder + path, 'latin1');
    const stats = lstatSync(location);
    const bytes = stats.isFile() ? readFileSync(location, 'latin1') : stats.isSymbolicLink() && readlinkSync(location);
    found[path] = `${stats.mode.toString(8)} ${bytes}`;
    if (!stats.isDirectory()) return;
    for (const name of readdirSync(location, 'latin1')) if (!skip.test(name)) visit(`${path}/${name}`);
  };
  visit('');
  return found;
}

/** A scratch project, made by a shell script. Runs start in `within`. */
export function project(script = '', within = '') {
  const scratch = scratchHome();
  const [home, top] = [join(scratch, 'uhaa'), join(scratch, 'project')];
  const folder = join(top, within);
  const env = { PATH: process.env.PATH, HOME: scratch };
  const sh = (command: string, cwd = folder) =>
    execFileSync('sh', ['-ec', command], { cwd, env, stdio: 'pipe' }).toString();
  mkdirSync(top);
  sh(`echo '${AUTHOR}' > ~/.gitconfig; ${script}`, top);
  const said: string[] = [];

  async function start(options = {}) {
    const say = (words: string) => said.push(words);
    const names = { session: 'r1', name: 'night' };
    const recorder = new Recorder({ home, userHome: scratch, folder, ...names, snapshots: true, say, ...options });
    await recorder.start();
    return recorder;
  }
  async function step(recorder: Recorder, command: string) {
    await recorder.step([{ id: '', name: 'bash', arguments: JSON.stringify({ command }) }], undefined, TOTALS);
    sh(command);
  }
  /** A whole run, in which each command is a step. */
  async function run(...commands: string[]) {
    const recorder = await start();
    for (const command of commands) await step(recorder, command);
    await recorder.finish('finished', TOTALS);
    return recorder;
  }
  const journal = (id?: string) => findJournal(home, id, folder);
  async function undo(order: UndoOptions = {}, reference?: string) {
    const plan = await planUndo(journal(reference), order);
    const { id, failures } = await applyUndo(plan);
    expect(failures).toEqual([]);
    return { id, left: [...plan.left.keys()], notes: plan.repositories.flatMap(({ notes }) => notes) };
  }
  return { scratch, home, folder, said, sh, start, step, run, journal, undo, content: () => contentOf(folder) };
}
