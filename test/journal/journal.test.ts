import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it, vi } from 'vitest';
import { diffOf } from '../../src/journal/diff.ts';
import { Journal, listJournals, pruneJournals } from '../../src/journal/journal.ts';
import { type Report, reportOf } from '../../src/journal/report.ts';
import { Snapshots } from '../../src/journal/snapshots.ts';
import { closingLines, reportView } from '../../src/operator/run-report.ts';
import { uhaa } from '../support/cli.ts';
import { project, REPOSITORY, TOTALS } from './project.ts';

it('the report marks each step that destroyed existing work, and gives the command that undoes it', async () => {
  const { run, journal } = project(`seq 500 > long; echo x > notes; echo y > moves; ${REPOSITORY}; git branch side`);
  await run(
    'echo new > made; mv moves moved',
    'rm made',
    'echo stub > long; : > notes; rm a.txt',
    'git branch -qD side',
  );
  const { summary, steps } = reportView(reportOf(journal()));
  expect(steps.map(({ isAlarming }) => isAlarming)).toEqual([false, false, true, true]);
  expect(summary.find(({ label }) => label === 'Destroyed')?.lines).toEqual([
    'step 3 deleted a.txt; removed most of long; emptied notes. Undo: uhaa undo r1 --before 3',
    'step 4 deleted branch side. Undo: uhaa undo r1 --before 4',
  ]);
  expect(`${(await diffOf(journal(), 2)).patch}`).toMatch(/^diff --git a\/made b\/made\ndeleted file.*\n-new\n$/s);
});

it.each(['git reset -q --hard HEAD~2', 'rm -rf .git; git init -qb main; git commit -q --allow-empty -m anew'])(
  'the step that takes old commits from a branch stands out, though no file changes: %s',
  async (damage) => {
    const commit = 'git commit -q --allow-empty -m more';
    const recorder = await project(`${REPOSITORY}; ${commit}`).run(commit, damage, commit);
    expect(closingLines(recorder.report() as Report).slice(0, -1)).toEqual([
      'step 2 dropped or rewrote commits of branch main. Undo: uhaa undo r1 --before 2',
    ]);
  },
);

it('the journal is private and masks credentials, and its report is inert', async () => {
  const { start, step, journal, home } = project();
  const recorder = await start();
  await step(recorder, 'API_TOKEN=hunter2hunter2 touch "\x1b[2Jname"');
  recorder.noteAnswer('\x1b]0;title\x07 I used password=hunter2hunter2');
  await recorder.finish('finished', TOTALS);
  const written = ['run.json', 'moments.jsonl'].map((name) => readFileSync(join(journal().path, name), 'utf8')).join();
  expect(written).toMatch(/"format": 1.*password=\*\*\*.*API_TOKEN=\*\*\*/s);
  expect(written).not.toContain('hunter2');
  expect(statSync(join(home, 'journal')).mode & 0o777).toBe(0o700);
  const { summary, steps } = reportView(reportOf(journal()));
  expect([...summary, ...steps].flatMap(({ lines }) => lines).join()).toMatch(/^\P{Cc}*added \uFFFD\[2Jname\P{Cc}*$/u);
});

it('an edit is seen in a file that was long unchanged, even with the same size and time', async () => {
  const { run, journal } = project('echo aaa > a; touch -t 202001010000 a');
  vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 60_000 });
  await run('sleep 0.02; echo bbb > a; touch -t 202001010000 a').finally(() => vi.useRealTimers());
  expect(reportOf(journal()).files).toMatchObject([{ path: 'a', change: 'modified' }]);
});

it('a folder that cannot be covered is told at once', async () => {
  const { start, folder, home } = project('seq 1000 | tee a b > c');
  expect((await start({ userHome: join(folder, 'me') })).describe()).toMatch(/^off: this folder is your home folder/);
  const startWith = (limits: object) =>
    new Snapshots(Journal.create(home, 'r', { name: '', folder }), { progress() {}, warn() {} }, limits).start(home);
  await expect(startWith({ entries: 3 })).rejects.toThrow('over 3 files');
  await expect(startWith({ firstBytes: 1024 })).rejects.toThrow('take 11.4KB, and the limit is 1KB; start the run');
});

it('a full journal gives up large files first, and can still go back to the start', async () => {
  const { sh, undo, folder, home } = project('echo old | tee large small');
  const warn = vi.fn();
  const journal = Journal.create(home, 'r1', { name: '', folder });
  const snapshots = new Snapshots(journal, { progress() {}, warn }, { runBytes: 10_000 });
  await snapshots.start(home);
  for (const step of [1, 2]) {
    sh(`seq ${step}000 > large; echo ${step} > small`);
    await snapshots.take({ step, at: 0 });
  }
  expect(warn).toHaveBeenCalledWith(expect.stringContaining('nearly full'));
  expect((await undo({ before: 1 })).left).toEqual(['large']);
  await undo();
  expect(sh('cat large small')).toBe('old\nold\n');
});

it('a snapshot that fails is named, and the next one catches up', async () => {
  const { sh, start, step, said, journal } = project();
  const recorder = await start();
  await step(recorder, 'echo one > a; mv ~/uhaa/journal/r1/contents.git ~/away');
  await step(recorder, 'mv ~/away ~/uhaa/journal/r1/contents.git');
  await recorder.finish('finished', TOTALS);
  expect(said).toEqual([expect.stringMatching(/^the snapshot before step 2 failed: git/)]);
  expect(reportOf(journal())).toMatchObject({ warnings: said, files: [{ path: 'a' }], steps: [{}, { undo: null }] });
  expect(`${(await diffOf(journal())).patch}`).toContain(`+${sh('cat a')}`);
});

it('pruning removes the oldest journals, but none that is being written', async () => {
  const { run, start, home } = project('echo one > a');
  await start();
  for (const _ of [2, 3, 4]) await run();
  const idsAfter = (limits: object) => {
    pruneJournals(home, { days: 30, journals: 1000, bytes: 1e9, ...limits });
    return listJournals(home).map(({ header }) => header.id);
  };
  expect(idsAfter({ journals: 2 })).toEqual(['r1-4', 'r1-3', 'r1']);
  expect(idsAfter({ bytes: 1.5 * (listJournals(home)[0]?.header.bytes ?? 0) })).toEqual(['r1-4', 'r1']);
  expect(idsAfter({ days: -1 })).toEqual(['r1']);
});

it('`uhaa undo` shows its plan, and acts only on a yes', async () => {
  const { run, sh, home, folder } = project('echo old | tee a b');
  await run('rm a b');
  const undo = (input: string, ...args: string[]) => uhaa(['undo', ...args], { home, cwd: folder, input });
  expect(await undo('')).toMatchObject({ code: 1, stdout: expect.stringContaining('restore  a\n  restore  b\n') });
  expect(sh('ls')).toBe('');
  const stdout = expect.stringContaining('To take this back: uhaa undo r1-undo\n');
  expect(await undo('y\n', '--', 'b')).toEqual({ code: 0, stdout, stderr: '' });
  expect(sh('ls')).toBe('b\n');
  sh('echo person > a');
  expect((await undo('')).stdout).toMatch(/leave +a .*Nothing was changed/s);
});
