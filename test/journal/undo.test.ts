import { chmodSync, lstatSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { applyUndo } from '../../src/journal/undo.ts';
import { planUndo } from '../../src/journal/undo-plan.ts';
import { contentOf, project, REPOSITORY, TOTALS } from './project.ts';

const NAMES = ['a', 'b', '-rf', 'new\nline', ':(top)*', 'build', ...(process.platform === 'linux' ? ['\xff\xfe'] : [])];
const edit = fc.record({
  names: fc.array(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 3 }),
  kind: fc.constantFrom('file', 'file', 'folder', 'link', 'remove', 'chmod'),
  // All of one size, so that only the bytes tell two versions apart.
  bytes: fc.uint8Array({ minLength: 3, maxLength: 3 }),
  mode: fc.constantFrom(0o700, 0o755, 0o750),
});

function apply(
  folder: string,
  { names, kind, bytes, mode }: typeof edit extends fc.Arbitrary<infer Edit> ? Edit : never,
) {
  const pathTo = (depth: number) => Buffer.from([folder, ...names.slice(0, depth)].join('/'), 'latin1');
  for (let depth = 1; depth < names.length; depth++) {
    if (lstatSync(pathTo(depth), { throwIfNoEntry: false })?.isDirectory()) continue;
    rmSync(pathTo(depth), { force: true });
    mkdirSync(pathTo(depth));
  }
  const path = pathTo(names.length);
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (kind === 'chmod') return stats && !stats.isSymbolicLink() && chmodSync(path, mode);
  if (kind !== 'file' || !stats?.isFile()) rmSync(path, { recursive: true, force: true });
  if (kind === 'file') writeFileSync(path, bytes, { mode: mode & 0o666 });
  if (kind === 'folder') mkdirSync(path, mode);
  if (kind === 'link') symlinkSync('..', path);
}

it('undo brings back the folder as it was before any step, and can itself be undone', async () => {
  const edits = fc.array(edit, { minLength: 2, maxLength: 10 });
  await fc.assert(
    fc.asyncProperty(
      fc.array(edits, { minLength: 2, maxLength: 4 }),
      fc.nat(),
      async ([first = [], ...steps], pick) => {
        const { folder, start, undo, content } = project();
        for (const each of first) apply(folder, each);
        const recorder = await start();
        const states = [];
        for (const step of steps) {
          await recorder.step([], undefined, TOTALS);
          states.push(content());
          for (const each of step) apply(folder, each);
        }
        await recorder.finish('finished', TOTALS);
        const atEnd = content();

        const { id } = await undo({ before: (pick % steps.length) + 1 });
        expect(content()).toEqual(states[pick % steps.length]);
        await undo({}, id);
        expect(content()).toEqual(atEnd);
        await undo({ before: steps.length });
        await undo();
        expect(content()).toEqual(states[0]);
      },
    ),
    { seed: 1, numRuns: Number(process.env.UNDO_RUNS ?? 8) },
  );
});

it("a snapshot leaves the project alone, and neither it nor undo obeys the project's git settings", async () => {
  const { sh, start, step, undo, folder, scratch } = project(`
    printf 'a\\r\\n$Id$\\n' > crlf.txt; ${REPOSITORY}; git branch side
    echo '* text eol=lf ident filter=spy working-tree-encoding=UTF-16' > .gitattributes
    printf '#!/bin/sh\\ntouch %s/ran\\n' "$HOME" > .git/hooks/reference-transaction; chmod +x .git/hooks/*
    for key in filter.spy.clean filter.spy.smudge core.fsmonitor; do git config $key "$PWD/.git/hooks/reference-transaction"; done
    echo .env > .gitignore; echo KEY=1 > .env; chmod 600 .env; mkdir -p empty build; mkdir -m 555 locked`);
  const [everything, files] = [contentOf(folder, /^$/), contentOf(folder)];
  const recorder = await start();
  await step(recorder, 'true');
  expect(contentOf(folder, /^$/)).toEqual(everything);

  sh('rm -rf * .env .git/refs/heads/side');
  await recorder.finish('finished', TOTALS);
  await undo();
  expect(contentOf(folder)).toEqual(files);
  expect(sh(`ls ${scratch} .git/refs/heads`)).toMatch(/^(?!.*ran).*side/s);
});

it('what a snapshot leaves out is named, and undo never touches it', async () => {
  const { sh, run, undo, journal } = project(`
    mkdir -p build dist node_modules vendor; for each in build dist node_modules vendor; do echo kept > $each/f; done
    printf 'build\\ndist\\n' > .gitignore; ${REPOSITORY}; git rm -qr --cached node_modules vendor; git add -f build
    truncate -s 51M shrinks; echo small > grows; mkfifo pipe`);
  const recorder = await run(`
    for each in build dist node_modules vendor; do echo changed > $each/f; done
    echo small > shrinks; truncate -s 51M grows; mkdir new; truncate -s 51M new/large`);
  expect(recorder.describe()).toMatch(/left out: .*dist\/ \(dependencies or build output\).*node_modules\//);
  expect(recorder.describe()).toMatch(/pipe \(a socket, pipe or device\).*grows \(over 50MB\).*dist/);
  expect((await planUndo(journal())).left.get('grows')).toMatch(/^it is now over 50MB; move it away/);

  expect((await undo({ force: true })).left.sort()).toEqual(['grows', 'new', 'new/large', 'shrinks']);
  expect(sh('cat build/f vendor/f dist/f node_modules/f shrinks')).toBe('kept\nkept\nchanged\nchanged\nsmall\n');
  expect(sh('find . -size +50M | sort')).toBe('./grows\n./new/large\n');
});

it('undo leaves and names what a person changed after the run, unless forced', async () => {
  const { sh, run, undo, content } = project('for each in a b c; do echo old > $each; done');
  const atStart = content();
  await run('for each in a b c; do echo agent > $each; done; mkdir made; touch made/f');
  sh('echo person > a; rm b; touch made/mine');

  expect((await undo()).left.sort()).toEqual(['a', 'b', 'made', 'made/mine']);
  expect(sh('cat a c; ls . made')).toBe('person\nold\n.:\na\nc\nmade\n\nmade:\nmine\n');
  const { id } = await undo({ force: true });
  expect(content()).toEqual(atStart);
  await undo({}, id);
  expect(sh('cat a; ls made')).toBe('person\nmine\n');
});

it("without a snapshot of the run's end, the last step's changes are treated as a person's", async () => {
  const { sh, start, step, undo } = project('echo old > a; echo old > b');
  const recorder = await start();
  await step(recorder, 'rm a');
  await step(recorder, 'echo new > b');
  expect((await undo()).left).toEqual(['b']);
  expect(sh('cat a b')).toBe('old\nnew\n');
});

it('a file that is saved between the plan and the answer is not overwritten', async () => {
  const { sh, run, journal } = project('echo old > a; echo old > b');
  await run('echo agent > a; rm b');
  const plan = await planUndo(journal());
  sh('echo person > b');
  expect((await applyUndo(plan)).failures).toEqual([expect.stringContaining('changed after the plan')]);
  expect(sh('cat a b')).toBe('old\nperson\n');
});

it('undo of some paths makes the folders that they need, and writes through no link', async () => {
  const { sh, run, undo } = project(
    'mkdir docs ../outside; echo old | tee docs/a docs/b hard other; echo safe > ../outside/a',
  );
  await run('rm -r docs hard other; ln -s ../outside docs; ln ../outside/a hard');
  await undo({ paths: ['docs/a', 'hard'] });
  expect(sh('cat docs/a hard ../outside/a; ls . docs')).toBe('old\nold\nsafe\n.:\ndocs\nhard\n\ndocs:\na\n');
});

it('the folder itself comes back', async () => {
  const { run, undo, content } = project(REPOSITORY);
  const atStart = content();
  await run('rm -rf "$PWD"; ln -s . "$PWD"');
  await undo();
  expect(content()).toEqual(atStart);
});

it('a run in a part of a repository says that the rest is left out, and undo makes nothing there', async () => {
  const { sh, run, undo, scratch } = project(`${REPOSITORY}; mkdir -p parts/one; echo old > parts/one/a`, 'parts/one');
  const recorder = await run('rm -r ../../parts');
  expect(recorder.describe()).toMatch(/left out: the rest of \S+project \(outside the run's folder\)/);
  await expect(undo()).rejects.toThrow(/parts is gone.*create it and undo again/);
  sh('mkdir project/parts', scratch);
  await undo();
  expect(sh('cat a')).toBe('old\n');
});

const HISTORY = `${REPOSITORY}; git tag -am v1 v1; git checkout -qb side; echo side > b; git add b; git commit -qm side
  git checkout -q main; for each in 1 2; do echo $each > a.txt; git stash -qm "try $each"; done`;
const LISTING = 'git for-each-ref refs/heads refs/tags; git stash list --format="%H %gs"; git fsck --no-dangling';
const PURGE =
  'git branch -qD side; git tag -d v1; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now';

it.each([
  ['a repository, after a gc', '', '', PURGE],
  ['a repository, after rm -rf .git', '', '', 'rm -rf .git'],
  ['a repository that was made anew', '', '', 'rm -rf .git; git init -qb main'],
  ['a repository with a new link to a hook', '', '', `${PURGE}; ln -s ../../a.txt .git/hooks/pre-push`],
  ['a part of a repository', 'mkdir part', 'part', PURGE],
  ['a worktree', 'git worktree add -q tree', 'tree', `${PURGE}; rm .git`],
])('branches, tags and stashes come back in %s', async (_, setUp, within, damage) => {
  const { sh, run, undo } = project(`${HISTORY}; ${setUp}`, within);
  const atStart = sh(LISTING);
  await run(damage);
  await undo();
  expect(sh(LISTING)).toBe(atStart);
});

it('nested repositories and submodules come back with their files and commits', async () => {
  const { sh, run, undo, content } = project(
    `mkdir nested; (cd nested; ${REPOSITORY}); git init -q; git submodule -q add "$PWD/nested" sub; echo draft > sub/new`,
  );
  const listing = 'git -C nested log --all; git -C sub log --all; git status --short';
  const atStart = [content(), sh(listing)];
  await run('rm -rf nested sub .git');
  await undo();
  expect([content(), sh(listing)]).toEqual(atStart);
});

it('a worktree in the folder that the run removed works again', async () => {
  const { sh, run, undo } = project(`${REPOSITORY}; git worktree add -q trees/side; echo draft > trees/side/new`);
  await run('git worktree remove --force trees/side; git branch -qD side');
  await undo();
  expect(sh('git -C trees/side status --short --branch')).toBe('## side\n?? new\n');
});

it("bringing back the run's own worktree moves no branch of its repository", async () => {
  const { sh, run, undo } = project(`${REPOSITORY}; git worktree add -q side`, 'side');
  await run(`cd ..; git worktree remove side; git branch -qD side
    git commit -q --allow-empty -m two; git pack-refs --all`);
  await undo();
  expect(sh('git log --format=%s main; git status --short --branch')).toBe('two\none\n## side\n');
});

it('a moved branch is named and stays, and its old commits are kept', async () => {
  const { sh, run, undo } = project(REPOSITORY);
  await run('git commit -q --amend -m two; git reflog expire --expire=now --all; git gc -q --prune=now');
  expect((await undo()).notes).toEqual([
    expect.stringMatching(/^branch main moved from (\w{12}) to \w{12}.*git reset \1/),
  ]);
  expect(sh('git log --format=%s main; git log --format=%s refs/uhaa/r1/heads/main')).toBe('two\none\n');
});

it('a repository is not restored through a link that the agent put in it', async () => {
  const { sh, run, journal } = project(`${REPOSITORY}; git branch side`);
  await run('git branch -qD side; mv .git/refs/heads ../outside; ln -s ../../../outside .git/refs/heads');
  expect((await applyUndo(await planUndo(journal()))).failures).toEqual([expect.stringContaining('.git/refs/heads')]);
  expect(sh('ls ../outside')).toBe('main\n');
});

it("undo leaves a database's log alone if it leaves the database", async () => {
  const { sh, run, undo } = project('truncate -s 51M large.db; echo rows > small.db');
  await run('echo commits | tee large.db-wal small.db-wal');
  expect((await undo()).left).toEqual(['large.db-wal']);
  expect(sh('ls *-wal')).toBe('large.db-wal\n');
});
