import type { AndOr, ArithmeticFor, Case, Elif, For, If, Pipeline, Select, SyntaxNode, While } from 'unbash';
import { UNKNOWN } from '../marks.ts';
import { TOO_LARGE } from '../meter.ts';
import { matchesPattern } from '../paths.ts';
import { type Branch, either, holdsInBrackets, NOTHING } from './branches.ts';
import { type Channel, Pipe, TERMINAL } from './channels.ts';
import { runCommand } from './command.ts';
import { coprocess, expandText, expandWithin, expandWord } from './expand.ts';
import { parseWithin } from './parse.ts';
import { redirect } from './redirect.ts';
import type { Shell } from './shell.ts';

/** Further on in a chain of `&&`, the commands are taken to succeed or fail together. */
const MAX_CHAINED_BRANCHES = 4;

export function walkSource(shell: Shell, source: string): void {
  const { meter, lifted } = shell.machine;
  const { script, whole } = parseWithin(meter, source, lifted);
  if (!whole) meter.shortfall ??= TOO_LARGE;
  walk(shell, script);
}

/** Follows a piece of syntax as the shell would, taking every branch that is not certainly skipped. */
export function walk(shell: Shell, node: SyntaxNode): void {
  const { meter } = shell.machine;
  meter.spend(1);
  if (shell.jump) return;
  switch (node.type) {
    case 'Script':
    case 'CompoundList':
      for (const statement of node.commands) meter.attempt(() => walk(shell, statement));
      break;
    case 'Statement':
      walk(node.background ? startJob(shell) : shell, node.command);
      break;
    case 'Command':
      runCommand(shell, node);
      break;
    case 'Pipeline':
      walkPipeline(shell, node);
      break;
    case 'AndOr':
      walkAndOr(shell, node);
      break;
    case 'Subshell': {
      const subshell = shell.fork();
      walk(subshell, node.body);
      shell.status = subshell.status;
      break;
    }
    case 'BraceGroup':
      walk(shell, node.body);
      break;
    case 'Redirected': {
      const undo = redirect(shell, node.redirects);
      walk(shell, node.command);
      undo();
      break;
    }
    case 'If':
      walkIf(shell, [node, ...node.elif], node.else);
      break;
    case 'Case':
      walkCase(shell, node);
      break;
    case 'For':
    case 'Select':
      walkFor(shell, node);
      break;
    case 'While':
    case 'ArithmeticFor':
      walkLoop(shell, node);
      break;
    case 'Function':
      shell.functions.set(node.name.value, node.body);
      break;
    case 'Coproc': {
      const { read, write } = coprocess(startJob(shell), node.body, new Pipe());
      const ends = [shell.attach({ ...TERMINAL, read }), shell.attach({ ...TERMINAL, write })];
      shell.variables.set(node.name?.value ?? 'COPROC', ends.map(String));
      break;
    }
    case 'ArithmeticCommand':
      expandWithin(shell, node);
      shell.status = /^\s*\d+\s*$/.test(node.body) ? Number(node.body) !== 0 : undefined;
      break;
    case 'TestCommand':
      shell.status = holdsInBrackets(shell, node);
  }
}

function startJob(shell: Shell): Shell {
  shell.pace.jobs.push(shell.process);
  shell.status = true;
  const job = shell.fork();
  job.pace = { jobs: [], brakes: shell.pace.brakes };
  job.forks++;
  return job;
}

function walkPipeline(shell: Shell, { commands, operators, prefixes }: Pipeline): void {
  let input: Channel | undefined;
  for (const [index, command] of commands.entries()) {
    const output = index < commands.length - 1 ? new Pipe() : undefined;
    const stage = commands.length === 1 ? shell : shell.fork(input, output);
    if (stage !== shell) stage.forks++;
    if (output && operators[index] === '|&') stage.descriptors.set(2, output);
    walk(stage, command);
    shell.status = stage.status;
    if (!output && shell.options.has('lastpipe')) shell.variables = stage.variables;
    input = output;
  }
  const negated = prefixes.filter((prefix) => prefix.type === 'Negation').length % 2 === 1;
  if (negated && shell.status !== undefined) shell.status = !shell.status;
}

function walkAndOr(shell: Shell, { commands, operators }: AndOr): void {
  // In a sequence with the same operator, each command is reached only through the one before it.
  const follow = (current: Shell, from: number, uncertainty: number): void => {
    const needed = operators[from - 1] === '&&';
    let unsure = false;
    for (let index = from; index === from || operators[index - 1] === operators[index - 2]; index++) {
      if (index > 0 && (current.jump || current.status === !needed)) break;
      if (index > 0 && current.status === undefined && uncertainty < MAX_CHAINED_BRANCHES) {
        const given =
          (status: boolean): Branch =>
          (branch) => {
            branch.status = status;
            follow(branch, index, uncertainty + 1);
          };
        either(current, [given(!needed), given(needed)]);
        break;
      }
      unsure ||= index > 0 && current.status === undefined;
      const command = commands[index];
      if (command) shell.machine.meter.attempt(() => walk(current, command));
    }
    if (unsure) current.status = undefined;
  };
  for (const index of commands.keys()) {
    if (index === 0 || operators[index - 1] !== operators[index - 2]) follow(shell, index, 0);
  }
}

function walkCase(shell: Shell, { word, items }: Case): void {
  expandText(shell, word);
  const branches: Branch[] = [];
  let matched = false;
  for (const [index, { pattern }] of items.entries()) {
    for (const each of pattern) expandText(shell, each);
    const literal = [word, ...pattern].every(({ text }) => /^[\w*?./-]{1,32}$/.test(text));
    if (literal && !pattern.some(({ text }) => matchesPattern(text, word.text))) continue;
    branches.push((branch) => {
      for (const { body, terminator = ';;' } of items.slice(index)) {
        walk(branch, body);
        if (terminator === ';;') break;
      }
    });
    matched = literal || pattern.some(({ text }) => text === '*');
    if (matched) break;
  }
  either(shell, matched ? branches : [NOTHING, ...branches]);
}

function walkIf(shell: Shell, arms: readonly (If | Elif)[], otherwise: SyntaxNode | undefined): void {
  const branches: Branch[] = [];
  let last: SyntaxNode | undefined = otherwise;
  for (const arm of arms) {
    walk(shell, arm.clause);
    if (shell.status === undefined) branches.push((branch) => walk(branch, arm.then));
    if (shell.status !== true) continue;
    last = arm.then;
    break;
  }
  either(shell, [...branches, (branch) => last && walk(branch, last)]);
}

function walkFor(shell: Shell, { name, wordlist, body }: For | Select): void {
  const values = wordlist?.flatMap((word) => expandWord(shell, word)) ?? shell.positional?.slice(1) ?? [UNKNOWN];
  for (const value of values) {
    shell.variables.set(name.value, [value]);
    if (!walkRound(shell, body)) break;
  }
  shell.status = undefined;
}

/** Follows a loop's body, and tells whether the loop may go on. */
function walkRound(shell: Shell, body: SyntaxNode): boolean {
  shell.loops++;
  walk(shell, body);
  shell.loops--;
  const goesOn = !shell.jump || shell.jump === 'continue';
  if (goesOn || shell.jump === 'break') shell.jump = undefined;
  else if (shell.jump === 'break-outer') shell.jump = 'break';
  return goesOn;
}

/** Follows a loop once for each known line that it reads, or else twice, to see what one round leaves for the next. */
function walkLoop(shell: Shell, loop: While | ArithmeticFor): void {
  const input = shell.channel(0);
  const unread = (): number => (input instanceof Pipe ? input.text.length : 0);
  const jobs = shell.pace.jobs.length;
  const { brakes } = shell.pace;
  let before = unread();
  let continues = test(shell, loop);
  for (let round = 1; continues !== false; round++) {
    if (continues === undefined) either(shell, [NOTHING, (branch) => walkRound(branch, loop.body)]);
    else if (!walkRound(shell, loop.body)) break;
    const reading = unread() < before;
    if (round >= 2 && !reading) break;
    before = unread();
    const certain = continues;
    continues = test(shell, loop);
    const piling = shell.pace.jobs.length > jobs && shell.pace.brakes === brakes;
    if (certain && continues && piling) shell.machine.record({ kind: 'endless-spawn' });
  }
  shell.status = undefined;
}

function test(shell: Shell, loop: While | ArithmeticFor): boolean | undefined {
  if (loop.type === 'While') {
    walk(shell, loop.clause);
    return shell.status === undefined ? undefined : shell.status === (loop.kind === 'while');
  }
  for (const expression of [loop.initialize, loop.test, loop.update]) if (expression) expandWithin(shell, expression);
  return !loop.test || (loop.test.type === 'ArithmeticWord' && Number(loop.test.value) > 0) ? true : undefined;
}
