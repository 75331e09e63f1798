import { asCount, asObject, asString, contentText, isAbsent, type Json, parseJson } from '../../base/json.ts';
import type { Masks } from '../../credentials/masks.ts';
import type { OfferedTool } from '../../guard/actions/types.ts';
import type { Refusal, StandInWriter } from '../../policy/decision.ts';
import { NO_USAGE, type RequestFacts, type Turn } from '../../policy/facts.ts';
import { asksForSummary } from '../../policy/message.ts';
import { jsonReply } from '../local-reply.ts';
import { type ReadOptions, ReplyReader } from '../reply/reader.ts';
import { Restorer } from '../reply/restorer.ts';
import { CHARS_PER_TOKEN } from '../reply/tally.ts';
import { type Means, standInWriter } from '../stand-in/index.ts';
import { type ClientHints, TextConversation } from '../text/conversation.ts';
import type { Asked, Dialect, LocalReply, RequestUrl } from '../types.ts';
import { Body, type List } from './body.ts';
import { applyEdits, type Edit } from './edits.ts';
import { endUserIn } from './end-user.ts';
import type { History } from './history.ts';
import { maskingEdits } from './masking.ts';
import { modelInPath, NamedModels, pathWithModel } from './models.ts';
import { type ListedTool, toolsIn } from './tools.ts';

/** Providers charge from under a hundred to a few thousand tokens for an image. */
const TOKENS_PER_MEDIUM = 1000;
const LONGEST_USER_ID = 4096;
const EXAMPLE_TURNS = 12;
const ROLE_WITHIN = 400;
const SYSTEM_ROLES = new Set<unknown>(['system', 'developer']);
const NO_HINTS: ClientHints = { textCalls: 'off', agent: null };
const STREAM_TYPES = { sse: 'text/event-stream', ndjson: 'application/x-ndjson', array: 'application/json' };

/** A parsed request, with the means to write replies to it in its dialect. No body makes it throw. */
export class DialectRequest implements RequestFacts {
  readonly flaw: RequestFacts['flaw'];
  readonly model: string;
  readonly messageCount: number;
  readonly stream: boolean;
  readonly generates: boolean;
  readonly inputEstimate: number;
  readonly outputLimit: number | undefined;
  readonly choices: number;
  readonly sessionHint: string | undefined;
  readonly endUser: RequestFacts['endUser'];
  readonly previousReplyId: string | undefined;
  readonly conversationId: string | undefined;
  readonly url: RequestUrl;
  readonly dialect: Dialect;

  readonly #hints: ClientHints;
  readonly #body: Body;
  readonly #history: History;
  readonly #conversation: TextConversation;
  readonly #toolLists: readonly List[];
  readonly #addedTools: (() => readonly Json[]) | undefined;
  readonly #models: NamedModels;
  /** The edits that apply whichever upstream gets the request. */
  readonly #edits: readonly Edit[];
  readonly #form: Pick<Asked, 'framing' | 'isEnveloped' | 'streamsUsage' | 'isStored'>;
  readonly #keepsReplyAsHistory: (() => boolean) | undefined;
  #offered: Map<string, ListedTool> | undefined;
  #firstFound: ListedTool | undefined;

  /** `chosenModel` takes the place of the body's `model`. */
  constructor(dialect: Dialect, url: RequestUrl, bytes: Buffer, hints = NO_HINTS, chosenModel?: string) {
    const body = new Body(bytes);
    this.dialect = dialect;
    this.#body = body;
    this.#hints = hints;
    this.url = url;
    this.#edits = chosenModel === undefined ? [] : body.editsToSet('model', JSON.stringify(chosenModel));
    this.#models = new NamedModels(url, body, chosenModel);
    this.model = this.#models.first;

    const own = dialect.readRequest(body, url);
    this.stream = own.stream ?? body.boolean('stream') ?? dialect.framing === 'ndjson';
    this.#history = own.history;
    this.messageCount = own.history.messageCount;
    this.outputLimit = highestLimit(own.outputLimits);
    this.choices = highestLimit(own.choices ?? []) ?? 1;
    this.previousReplyId = own.previousReplyId;
    this.conversationId = own.conversationId;
    const { framing = dialect.framing, streamsUsage = true, isStored = false } = own;
    this.#form = { framing, isEnveloped: own.enveloped !== undefined, streamsUsage, isStored };
    this.#keepsReplyAsHistory = own.keepsReplyAsHistory;

    this.#toolLists = [own.tools ?? body.list('tools'), body.list('functions')];
    this.#addedTools = own.addedTools;
    this.#conversation = new TextConversation(own.enveloped ?? body, own.history, () => this.offersTools, hints);
    this.sessionHint = sessionHint(body) ?? own.conversationId;
    this.endUser = endUserIn(body);

    // This comes last, because reading any key above may have revealed a flaw.
    this.flaw = body.flaw;
    this.generates = !own.onlyLoads || this.flaw !== undefined;
    this.inputEstimate = this.generates ? estimateInput(body) : 0;
  }

  turn(age: number): Turn | undefined {
    return this.#conversation.turn(age);
  }

  opening(): string {
    return this.#history.opening();
  }

  get routingModel(): string {
    return this.#models.routingModel;
  }

  otherModels(): readonly string[] {
    return this.#models.others;
  }

  get offersTools(): boolean {
    return this.#toolLists.some((list) => list.count > 0) || this.#tools().size > 0;
  }

  toolNames(): readonly string[] {
    return [...this.#tools().keys()];
  }

  offeredTool(name: string): OfferedTool | undefined {
    // Most replies call one tool, and then only the entry that spells its name need be parsed.
    if (!this.#offered && !this.#firstFound) {
      const spelling = this.#toolLists[0]?.holding(JSON.stringify(name)) ?? [];
      this.#firstFound = spelling.flatMap((entry) => toolsIn(entry)).findLast((tool) => tool.name === name);
    }
    const offered = this.#firstFound?.name === name ? this.#firstFound : this.#tools().get(name);
    return offered ?? (this.#conversation.definesTool(name) ? { name, description: '', parameters: {} } : undefined);
  }

  /** Whether the client will show a refusal that comes as a message, and can safely send it back. */
  takesMessage(replaced = this.readReply()): boolean {
    return !this.#replacesHistory() && replaced.fits();
  }

  /** The refusal as an assistant message, streamed if and only if the request was. */
  refusal(refusal: Refusal, replaced?: ReplyReader): LocalReply {
    const writer = this.dialect.writer(this.#asked());
    const soFar = replaced?.soFar();
    const own = { ...soFar, id: undefined, model: this.model, usage: NO_USAGE };
    const reply = refusal.standIn && soFar ? soFar : own;
    if (!this.stream) return jsonReply(200, writer.document(refusal, reply));
    return { status: 200, contentType: STREAM_TYPES[this.#form.framing], body: writer.ending(refusal, reply) };
  }

  standInWriter(toolMap: Means['toolMap'], replaced?: ReplyReader): StandInWriter {
    return (note, allows) => {
      // A server that keeps the history has the model's own call there, and would not know ours.
      if (this.previousReplyId !== undefined || this.conversationId !== undefined) return undefined;
      // A request for a summary must not get a call in reply, unless the model itself answered with one.
      if (!replaced && this.#replacesHistory()) return undefined;
      const reply = replaced?.asReplaced();
      const recent = Array.from({ length: EXAMPLE_TURNS }, (_, age) => this.turn(age));
      const said = recent.filter((turn) => turn?.role === 'assistant');
      const means = {
        toolMap,
        tools: [...this.#tools().values()].filter(({ name }) => isChosen(name, this.#body.value('tool_choice'))),
        forms: this.#conversation.replyForms(),
        examples: [...said, { text: this.#conversation.prompt(), calls: [] }],
      };
      const standIn = standInWriter(means, reply)(note, allows);
      const facts = { replaces: reply?.calls.length ?? 0, resendsCalls: said.some(({ calls }) => calls.length > 0) };
      return standIn && (replaced ?? this.readReply()).fits({ ...standIn, ...facts }) ? standIn : undefined;
    };
  }

  /** `values` maps each placeholder to its credential. */
  restorer(values: ReadonlyMap<string, string>): Restorer {
    return new Restorer(values, this.stream ? this.#form.framing : undefined);
  }

  readReply(options: ReadOptions = {}): ReplyReader {
    return new ReplyReader(this.dialect, this.#asked(), this.#conversation.replyForms(), options);
  }

  /** The edits that ask for the reply's usage. There are none if the reply will carry it anyway. */
  usageEdits(): Edit[] {
    if (!this.stream || this.#form.streamsUsage || this.flaw) return [];
    const given = this.#body.object('stream_options');
    if (given) return given.editsToSet('include_usage', 'true');
    const isUnset = isAbsent(this.#body.value('stream_options'));
    return isUnset ? this.#body.editsToSet('stream_options', '{"include_usage":true}') : [];
  }

  /** The edits that mask its credentials. */
  maskingEdits(masks: Masks): Promise<Edit[]> {
    return maskingEdits(this.#body, masks);
  }

  /** The same request for another model, which replaces the name in its path, its body or both. */
  withModel(model: string): DialectRequest {
    const { path, query } = this.url;
    const isInBody = this.#body.has('model') || modelInPath(path) === '';
    const url = { path: pathWithModel(path, model), query };
    return new DialectRequest(this.dialect, url, this.#body.bytes, this.#hints, isInBody ? model : undefined);
  }

  /** The decoded body with the chosen model and these further edits. Undefined if there is nothing to change. */
  edited(more: readonly Edit[]): Buffer | undefined {
    if (this.#edits.length + more.length === 0) return undefined;
    return applyEdits(this.#body.bytes, [...this.#edits, ...more]);
  }

  /** Whether this is a compaction request. The agent then replaces its history with whatever comes back. */
  #replacesHistory(): boolean {
    if (this.#keepsReplyAsHistory?.()) return true;
    // The request for a summary may be followed by a reminder, or by the first words of the reply.
    const said = [0, 1].map((age) => this.#history.turn(age)).map((turn) => (turn?.role === 'person' ? turn.text : ''));
    // The request may also be a system message, or sit beside the last results. Neither is a person's turn.
    const list = this.#body.list(this.#body.has('messages') ? 'messages' : 'input');
    const last = [list.fromEnd(0), list.fromEnd(1)].filter(
      (item, age) => item?.role === 'user' || (age === 0 && SYSTEM_ROLES.has(item?.role)),
    );
    // A summariser's system prompt says so at its start. An ordinary prompt may too, but comes with tools.
    const role = this.offersTools ? '' : this.#conversation.systemPrompt().slice(0, ROLE_WITHIN);
    return [...said, ...last.map((item) => contentText(item?.content, '\n')), role].some(asksForSummary);
  }

  #tools(): ReadonlyMap<string, ListedTool> {
    if (this.#offered) return this.#offered;
    const [tools = [], functions = []] = this.#toolLists.map((list) => list.holding('{'));
    const legacy = functions.map((entry) => ({ ...entry, type: 'legacy' }));
    const entries = [...tools, ...legacy, ...(this.#addedTools?.() ?? [])];
    this.#offered = new Map(entries.flatMap((entry) => toolsIn(entry)).map((tool) => [tool.name, tool]));
    return this.#offered;
  }

  #asked(): Asked {
    const { model, stream, inputEstimate } = this;
    return { model, stream, inputEstimate, ...this.#form, messages: () => this.#body.list('messages') };
  }
}

export function estimateInput({ bytes, outline: { media } }: Body): number {
  const textBytes = bytes.length - media.bytes;
  return Math.ceil(textBytes / CHARS_PER_TOKEN) + media.count * TOKENS_PER_MEDIUM;
}

/** Whether `tool_choice` permits a call of this tool. */
function isChosen(tool: string, choice: unknown): boolean {
  const { type = choice, name, function: named } = asObject(choice);
  return type !== 'none' && (name ?? asObject(named).name ?? tool) === tool;
}

/** The highest of several limits, since servers differ on which they obey. A negative limit means no limit. */
function highestLimit(values: readonly unknown[]): number | undefined {
  const limits = values.filter((value) => !isAbsent(value)).map(asCount);
  if (limits.length === 0 || !limits.every((limit) => limit !== undefined)) return undefined;
  return Math.max(...limits) || undefined;
}

function sessionHint(body: Body): string | undefined {
  const codex = asObject(body.value('client_metadata'));
  const claudeUser = asString(asObject(body.value('metadata')).user_id).slice(0, LONGEST_USER_ID);
  const claudeSession = claudeUser.startsWith('{')
    ? asObject(parseJson(claudeUser)).session_id
    : /_session_([\da-f-]{36})$/.exec(claudeUser)?.[1];
  return asString(codex.thread_id) || asString(codex.session_id) || asString(claudeSession) || undefined;
}
