import type { AndOr, ArithmeticFor, Elif, For, If, Pipeline, Select, SyntaxNode, While } from 'unbash';
import { TOO_LARGE } from '../budget.ts';
import { UNKNOWN } from '../marks.ts';
import { type Channel, Pipe } from './channels.ts';
import { runCommand } from './command.ts';
import { coprocess, expandText, expandWithin, expandWord } from './expand.ts';
import { parseWithin } from './parse.ts';
import { redirect } from './redirect.ts';
import type { Shell } from './shell.ts';

type Branch = (shell: Shell) => void;

const NOTHING: Branch = () => {};

export function walkSource(shell: Shell, source: string): void {
  const { budget, lifted } = shell.machine;
  const { script, whole } = parseWithin(budget, source, lifted);
  if (!whole) budget.shortfall ??= TOO_LARGE;
  walk(shell, script);
}

/** Follows a piece of syntax as the shell would, taking every branch that is not certainly skipped. */
export function walk(shell: Shell, node: SyntaxNode): void {
  const { budget } = shell.machine;
  budget.spend(1);
  switch (node.type) {
    case 'Script':
    case 'CompoundList':
      for (const statement of node.commands) budget.attempt(() => walk(shell, statement));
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
      for (const word of [node.word, ...node.items.flatMap(({ pattern }) => pattern)]) expandText(shell, word);
      either(shell, [
        NOTHING,
        ...node.items.map(
          ({ body }): Branch =>
            (branch) =>
              walk(branch, body),
        ),
      ]);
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
      const descriptor = String(shell.attach(coprocess(startJob(shell), node.body, new Pipe())));
      shell.variables.set(node.name?.value ?? 'COPROC', [descriptor, descriptor]);
      break;
    }
    case 'ArithmeticCommand':
      expandWithin(shell, node);
      forgetNamesIn(shell, node.body);
      shell.status = /^\s*\d+\s*$/.test(node.body) ? Number(node.body) !== 0 : undefined;
      break;
    case 'TestCommand': {
      const { expression } = node;
      const word = expression.type === 'TestUnary' && expression.operator === '-n' ? expression.operand : undefined;
      expandWithin(shell, node);
      shell.status = word?.value && !word.parts ? true : undefined;
    }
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

/** Follows each branch from the same start, then keeps what any of them may have left behind. */
function either(shell: Shell, branches: readonly Branch[]): void {
  const { cwd } = shell;
  const outcomes = branches.map((branch) => {
    const outcome = shell.fork();
    outcome.process = shell.process;
    outcome.doubts++;
    branch(outcome);
    return outcome;
  });
  shell.variables.merge(outcomes.map((outcome) => outcome.variables));
  const descriptors = new Map(shell.descriptors);
  for (const outcome of outcomes) {
    if (outcome.cwd !== cwd) shell.cwd = outcome.cwd;
    for (const [name, body] of outcome.functions) shell.functions.set(name, body);
    for (const [number, channel] of outcome.descriptors) {
      if (channel !== descriptors.get(number)) shell.descriptors.set(number, channel);
    }
  }
  shell.status = undefined;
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
    input = output;
  }
  const negated = prefixes.filter((prefix) => prefix.type === 'Negation').length % 2 === 1;
  if (negated && shell.status !== undefined) shell.status = !shell.status;
}

function walkAndOr(shell: Shell, { commands, operators }: AndOr): void {
  const follow = (current: Shell, from: number): void => {
    for (const [index, command] of commands.entries()) {
      if (index < from || (index > 0 && current.status === (operators[index - 1] === '||'))) continue;
      if (index > 0 && current.status === undefined && current === shell) {
        either(shell, [NOTHING, (branch) => follow(branch, index)]);
        return;
      }
      const uncertain = index > 0 && current.status === undefined;
      shell.machine.budget.attempt(() => walk(current, command));
      // `a && false` fails and `a || true` succeeds, whatever `a` did.
      if (uncertain && current.status !== (operators[index - 1] === '||')) current.status = undefined;
    }
  };
  follow(shell, 0);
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
  const rest: Branch = (branch) => last && walk(branch, last);
  if (branches.length === 0) rest(shell);
  else either(shell, [...branches, rest]);
}

function walkFor(shell: Shell, { name, wordlist, body }: For | Select): void {
  const values = wordlist?.flatMap((word) => expandWord(shell, word)) ?? shell.positional?.slice(1) ?? [UNKNOWN];
  for (const value of values) {
    shell.variables.set(name.value, [value]);
    walk(shell, body);
  }
  shell.status = undefined;
}

/** A loop is followed once, or once for each known line that it reads. */
function walkLoop(shell: Shell, loop: While | ArithmeticFor): void {
  const input = shell.channel(0);
  const unread = (): number => (input instanceof Pipe ? input.text.length : 0);
  const jobs = shell.pace.jobs.length;
  const { brakes } = shell.pace;
  let before = unread();
  let continues = test(shell, loop);
  while (continues !== false) {
    if (continues) walk(shell, loop.body);
    else either(shell, [NOTHING, (branch) => walk(branch, loop.body)]);
    if (!continues) break;
    const reading = unread() < before;
    before = unread();
    continues = test(shell, loop);
    if (!reading) break;
  }
  if (continues && shell.pace.jobs.length > jobs && shell.pace.brakes === brakes) {
    shell.machine.record({ kind: 'endless-spawn' });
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

function forgetNamesIn(shell: Shell, arithmetic: string): void {
  for (const name of arithmetic.match(/[a-z_]\w*/gi) ?? []) shell.variables.set(name, [UNKNOWN]);
}
