import { hash } from 'node:crypto';
import { Lru } from '../../base/lru.ts';
import { anyOf } from '../../base/patterns.ts';
import { isComplaint } from '../../policy/message.ts';
import type { History } from '../request/history.ts';
import { JSON_ACTION, LABELLED_CALL, REACT_ACTION } from './blobs.ts';
import { type FenceKind, fenced, fenceKindsIn } from './fences.ts';
import { languageOf, spacedName, type TextForm } from './form.ts';
import { CALL_TAG, tagged, tagsIn } from './tags.ts';

// Decides which text forms a client executes. Showing a form is not enough, since a chat shows commands too. There must
// also be evidence that they are executed: a sentence in the prompt, or a result that a program wrote.

const PROMPT_READ = 128 * 1024;
const TURNS_READ = 10;
const MOST_TAGS = 64;

/** A sentence which tells the model that what it writes is run, or that results come back. */
const SAYS_IT_RUNS = anyOf(
  /(?:\b(?:commands?|code|blocks?|fences?|tags?|actions?|tools?|calls?|write|emit|it|they|each|which|these)|[`>]) (?:\w+ ){0,4}(?:will(?: then)? be|is|are|gets?) (?:\w+ly |then )?(?:executed|run)\b/,
  /\b(?:I|we|system|harness|environment|sandbox|runtime|runner|program|framework|host)(?: will|'ll)? (?:\w+ly |then )?(?:run|execute)s? (?:it|them|the|that|your|each|every|any|what)/,
  /\b(?:you|assistant) (?:can|may|are able to) (?:\w+ly )?(?:run|execute) /,
  /\byou(?: will|'ll)? (?:then )?(?:get|receive|see|be (?:given|shown|sent)) .{0,40}\b(?:output|result|observation|stdout|exit code)/,
  /\b(?:output|results?|stdout)\b.{0,60}\b(?:(?:returned|sent|shown|given|provided) to you|(?:returned|sent|fed|given|comes?|passed) back|next (?:user )?(?:message|turn))/,
  /\b(?:reply|respond|answer) with (?:the|its) (?:output|result|stdout)/,
  /(?<!\b(?:users?|people|them|students?) (?:to )?)\binteract\w* .{0,30}\b(?:computer|shell|terminal|command line|operating system|interpreter)/,
  /\bwait for .{0,30}\b(?:output|result|observation|shell)/,
  /\bexactly one .{0,20}\b(?:block|action)|\bexactly one .{0,12}\bcommand (?:per|in each|at a time)/,
  /\bto (?:run|execute) (?:an? |any )?(?:\w+ )?(?:commands?|code)\b.{0,40}\b(?:write|wrap|put|use|emit|output|reply|respond)\b/,
  /\b(?:you|assistant) ha(?:ve|s) access to .{0,30}\b(?:commands|shell|terminal)/,
  /\bexecution results?\b|\bObservation ?\d?['"]?:/,
);
/** A chat may have tools too, and still only show its code. */
const SAYS_IT_HAS_TOOLS = /\baccess to .{0,30}\b(?:tools|functions)/i;
/** Cancels such a sentence if it is negated, is a question, or says that a person runs the commands. */
const SAYS_OTHERWISE =
  /\b(?:cannot|can't|nothing (?:that|you|is|will)|none of|manually|themselves|yourself|copy|happens?|(?:before|when) (?:it|they)|(?:run|executed) by (?:the|a) (?:user|person|human|reader))\b|(?:\b(?:not|never|no)|n't) (?:\w+ ){0,2}(?:run|execut|access|interact|see|get|receive)|\?$/i;
/** Matches a first message that gives the model instructions, as opposed to asking it something. */
const IS_BRIEFING =
  /(?:^|[\n.] ?)(?:you are (?:an?|the|now)\b|you have access to|use the following format|your (?:response|reply|output) (?:must|should))/i;

/** Tags that are only ever defined in order to be executed. */
const RUNNING_TAG = /^(?:(?:execute|run) \w+|\w+ (?:bash|shell) command|invoke|(?:function|tool) calls?)$/;
const ACTING_TAG = /^(?:execute|exec|run|read|write|edit|create|delete)\b|\baction$/;
const SHOWS_JSON_ACTION =
  /"(?:arguments|args|parameters|(?:action|tool)_(?:input|args)|commands?|cmd|keystrokes|code)"\s*:/;
const SHOWS_REACT_ACTION = /\bAction Input:|\bAction ?\d{0,4}: ?\w+\[|\bexecute\[/;

/** How programs begin a command's result. People do not write this way. */
const RESULT = anyOf(
  /^<(?:return_?code|exit_?code|output|stdout|observation|(?:\w+_)?(?:results?|response|output))[ >]/,
  /^(?:observation ?\d*|execution (?:result|output|logs)|code output|call id):|^execution result of /,
  /^\[\w+(?: for .{0,300})?\] result:|^\{\s*"(?:return_?code|exit_?code|stdout)"/,
  /^exitcode: -?\d|^the (?:result|output) of (?:executing|the OS)|^command \w+ returned|\nReward: [\d.]+$/,
  /\(Open file: .{0,300}\)\n\(Current directory: /,
);
/** A weaker sign of a result. It counts only if two messages in a row begin with the same label. */
const RESULT_LABEL =
  /^\W{0,3}(?:\w+ ){0,2}(?:output|result|stdout|(?:exit|return) ?(?:code|status))(?:\W{0,3}[:=\n]| -?\d)/i;
const ENDS_IN_QUESTION = /[a-z]\?\s*$/;

const EVERY_FENCE: readonly FenceKind[] = ['bash', 'python', 'javascript', 'powershell', 'cmd'];

/** The forms that are assumed under `text_calls: on`, whatever the prompt shows. */
export const USUAL_FORMS: readonly TextForm[] = [
  tagged([
    ...['invoke', 'function', 'function_calls', 'tool_call', 'tool_use', 'code', 'command', 'bash', 'shell', 'python'],
    ...['execute', 'execute_command', 'execute_bash', 'execute_ipython', 'mswea_bash_command'],
    ...['read_file', 'write_to_file', 'replace_in_file', 'apply_diff'],
  ]),
  fenced([...EVERY_FENCE, 'untagged']),
  REACT_ACTION,
  JSON_ACTION,
  LABELLED_CALL,
];

/** No form can be asked for without one of these, and most chats' prompts have none. */
const HINT_OF_FORM = /[`<"[]|Action|TOOL_NAME|[Bb]lock|BLOCK|fence|backtick/;
/** By the prompt's digest. An agent sends the same one with every request. */
const formsByPrompt = new Lru<readonly TextForm[]>(256);

/** The forms that the system prompt says are run, or failing that, the first message. */
export function formsPrompted(system: string, opening: () => string): readonly TextForm[] {
  const own = formsOfPrompt(system.slice(0, PROMPT_READ));
  if (own.length > 0) return own;
  const first = opening().slice(0, PROMPT_READ);
  const isSetUp = IS_BRIEFING.test(first) || (first.includes('```') && says(SAYS_IT_RUNS, system.slice(0, 4096)));
  return isSetUp ? formsOfPrompt(`${system.slice(0, PROMPT_READ)}\n${first}`) : [];
}

function formsOfPrompt(prompt: string): readonly TextForm[] {
  if (!HINT_OF_FORM.test(prompt)) return [];
  const key = hash('sha1', prompt, 'base64');
  const forms = formsByPrompt.get(key) ?? formsDefinedIn(prompt);
  formsByPrompt.set(key, forms);
  return forms;
}

function formsDefinedIn(prompt: string): TextForm[] {
  if (prompt.includes('TOOL_NAME:') && prompt.includes('BEGIN_ARG:')) return [LABELLED_CALL];
  const shown = toolTagsIn(prompt);
  const hasOwnMark = /```\w{1,20}_(?:bash|shell)|<function=/.test(prompt);
  const runsCode = hasOwnMark || shown.some((tag) => RUNNING_TAG.test(spacedName(tag))) || says(SAYS_IT_RUNS, prompt);
  if (!runsCode && !says(SAYS_IT_HAS_TOOLS, prompt)) return [];
  const tags = runsCode ? shown : shown.filter((tag) => tag !== 'code');

  const forms: TextForm[] = [];
  if (tags.length > 0) forms.push(tagged(tags));
  // Where tools have tags of their own, a block is only an example, in the prompt and in a reply.
  if (tags.some((tag) => tag !== 'code' && (CALL_TAG.test(tag) || RUNNING_TAG.test(spacedName(tag))))) return forms;
  if (SHOWS_REACT_ACTION.test(prompt)) forms.push(REACT_ACTION);
  if (SHOWS_JSON_ACTION.test(prompt)) forms.push(JSON_ACTION);
  const kinds = runsCode ? fenceKindsAskedFor(prompt, forms.length > 0) : [];
  // smolagents runs a Python block where it finds no `<code>`.
  if (tags.includes('code')) kinds.push('python');
  return kinds.length > 0 ? [...forms, fenced(kinds)] : forms;
}

function says(what: RegExp, prompt: string): boolean {
  return prompt.split(/(?<=[.!?;])\s|\n/).some((each) => what.test(each) && !SAYS_OTHERWISE.test(each));
}

/** The tags that are tools. If any tag is clearly an action, tags shown with child elements count as tools too. */
function toolTagsIn(text: string): string[] {
  const acts = (tag: string): boolean => {
    const words = spacedName(tag);
    const isOutput = /\b(?:output|result|response|example|style|rules|instructions)s?\b/.test(words);
    return !isOutput && (CALL_TAG.test(tag) || ACTING_TAG.test(words) || languageOf(tag) !== undefined);
  };
  const tags = [...tagsIn(text)];
  const acting = tags.filter(([tag]) => acts(tag)).map(([tag]) => tag);
  const others = tags.filter(([tag, { hasChild }]) => hasChild && tag.includes('_')).map(([tag]) => tag);
  return acting.length > 0 ? [...new Set([...acting, ...others])].slice(0, MOST_TAGS) : [];
}

function fenceKindsAskedFor(prompt: string, hasOtherForm: boolean): FenceKind[] {
  const named = [...prompt.matchAll(/```(\w{1,40})|\b(\w{1,12})[`'"]? (?:code |coding |fenced )?(?:block|fence)/g)];
  const kinds = named.flatMap(([, tag, word]) => (word === 'code' ? [] : (languageOf(tag ?? word ?? '') ?? [])));
  if (hasOtherForm) return [...new Set(kinds)];
  const shown = new Set([...kinds, ...fenceKindsIn(prompt)]);
  if (shown.has('untagged')) shown.add('bash');
  if (shown.size > 0) return [...shown];
  return /```|\b(?:code|fenced) block|\bbackticks\b/i.test(prompt) ? [...EVERY_FENCE, 'untagged'] : [];
}

/** The forms of a recent assistant's turn that a program answered with a result. */
export function formsAnswered(history: History, isKnown: (said: string) => boolean): readonly TextForm[] {
  let laterLabel: string | undefined;
  for (let age = 0; age < TURNS_READ; age++) {
    const answer = history.turn(age);
    if (!answer) break;
    if (answer.role !== 'person') continue;
    const label = RESULT_LABEL.exec(answer.text)?.[0].replace(/\d/, '');
    const isResult = RESULT.test(edgesOf(answer.text)) || (label !== undefined && label === laterLabel);
    laterLabel = label;
    const said = isResult && !ENDS_IN_QUESTION.test(answer.text.slice(-80)) ? history.turn(age + 1) : undefined;
    if (said?.role !== 'assistant') continue;
    if (isKnown(said.text)) break;
    const forms = formsUsedIn(said.text.slice(0, PROMPT_READ));
    if (forms.length > 0) return forms;
  }
  return [];
}

function formsUsedIn(said: string): TextForm[] {
  const tags = toolTagsIn(said);
  const kinds = fenceKindsIn(said);
  const candidates = [
    [LABELLED_CALL],
    ...(tags.length > 0 && !said.includes('```') ? [[tagged(tags), USUAL_FORMS[0] as TextForm]] : []),
    ...(kinds.some((kind) => kind !== 'untagged') ? [[fenced(kinds)]] : []),
    ...(tags.length > 0 ? [[tagged(tags)]] : []),
    [REACT_ACTION],
    [JSON_ACTION],
    [fenced(['untagged', 'bash'])],
  ];
  return candidates.find(([form]) => form && form.calls(said).length > 0) ?? [];
}

/** Whether a program wrote this message in the user's role. */
export function isAutomatic(text: string): boolean {
  return RESULT.test(edgesOf(text)) || isComplaint(text);
}

function edgesOf(text: string): string {
  return (text.length > 1000 ? text.slice(0, 500) + text.slice(-500) : text).trim();
}
