import { rmSync } from 'node:fs';
import { describeError } from '../base/errors.ts';
import { isObject, parseJson } from '../base/json.ts';
import { formatBytes } from '../base/units.ts';
import type { ToolCall } from '../policy/facts.ts';
import { keptCall } from '../policy/kept-call.ts';
import { type Ending, Journal, type Moment, pruneJournals, type Totals } from './journal.ts';
import { leftOutOf, type Report, reportOf, someOf } from './report.ts';
import { Snapshots } from './snapshots.ts';
import { hasContent } from './tree.ts';

const PROGRESS_EVERY_MS = 2000;
const MOST = { warnings: 20, callsInStep: 50 };

export interface RecorderOptions {
  /** `UHAA_HOME`. */
  readonly home: string;
  readonly userHome: string;
  /** The run's folder, with symbolic links resolved. */
  readonly folder: string;
  readonly session: string;
  readonly name: string;
  /** When this is false, the journal holds no files, commands or answer. */
  readonly snapshots: boolean;
  /** Shows a line to the user. */
  say(words: string): void;
}

/** Writes the journal of one run. No method throws: a failure is shown as a warning, and the run continues. */
export class Recorder {
  /** Undefined if not even the journal's folder could be made. */
  journal: Journal | undefined;
  readonly #options: RecorderOptions;
  readonly #warnings = new Set<string>();
  #snapshots: Snapshots | undefined;
  #whyOff = 'the configuration has `run: {snapshots: off}`; remove that to be able to undo';
  #steps = 0;
  #answer = '';
  #progressAt = Date.now();
  /** Subagents may get their replies at the same time, and snapshots are taken one after another. */
  #queue = Promise.resolve();

  constructor(options: RecorderOptions) {
    this.#options = options;
  }

  async start(): Promise<void> {
    const { home, userHome, folder, session, name, snapshots: isOn } = this.#options;
    this.#attempt('old journals could not be removed', () => pruneJournals(home));
    try {
      this.journal = Journal.create(home, session, { name, folder, session });
      const snapshots = new Snapshots(this.journal, {
        progress: (words) => this.#showProgress(words),
        warn: (words) => this.#warn(words),
      });
      if (isOn) await snapshots.start(userHome);
      if (isOn) this.#snapshots = snapshots;
    } catch (error) {
      this.#whyOff = describeError(error);
    }
    if (this.#snapshots) return;
    this.#attempt('the journal could not be written', (journal = this.journal) => {
      if (journal) rmSync(journal.store, { recursive: true, force: true });
      journal?.update({ whyOff: this.#whyOff });
    });
  }

  /** For the run's first lines, such as `on, 120 files (3MB); left out: node_modules/ (dependencies or build output)`. */
  describe(): string {
    if (!this.journal || !this.#snapshots) return `off: ${this.#whyOff}`;
    const { tree } = this.#snapshots.latest;
    const files = [...tree.values()].filter(hasContent);
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    const leftOut = leftOutOf(this.journal.header, tree).map(({ path, why }) => `${path} (${why})`);
    const kept = `on, ${files.length.toLocaleString('en-US')} file${files.length === 1 ? '' : 's'} (${formatBytes(bytes)})`;
    return leftOut.length > 0 ? `${kept}; left out: ${someOf(leftOut, 8)}` : kept;
  }

  /** Records a reply that has tool calls. The agent must not get the calls until the promise resolves. */
  step(calls: readonly ToolCall[], blocked: string | undefined, totals: Totals): Promise<void> {
    const step = ++this.#steps;
    const shown = calls.slice(0, MOST.callsInStep).map(callInWords);
    if (calls.length > shown.length) shown.push(`and ${calls.length - shown.length} more calls`);
    return this.#record({ step, at: Date.now(), calls: shown, blocked: blocked && keptCall(blocked), totals });
  }

  /** Remembers the model's latest text, which the report shows as the agent's last answer. */
  noteAnswer(text: string): void {
    if (this.#options.snapshots) this.#answer = text;
  }

  /** Call it once the agent's processes are gone. `words` says how the run ended. */
  async finish(words: string, totals: Totals, masked: Ending['masked'] = {}): Promise<void> {
    await this.#record({ step: 'end', at: Date.now() });
    const ending = { words, totals, masked, answer: keptCall(this.#answer) };
    this.#attempt('the journal could not be written', () => this.journal?.end(ending));
  }

  /** Undefined if the journal could not be written. */
  report(): Report | undefined {
    let report: Report | undefined;
    this.#attempt('the journal could not be read', (journal = this.journal) => {
      report = journal && reportOf(journal);
    });
    return report;
  }

  /** Removes the journal of a run whose agent never started, so that commands do not take it for the latest run. */
  discard(): void {
    this.#attempt('the journal could not be removed', () => this.journal?.remove());
  }

  #record(moment: Moment): Promise<void> {
    if (!this.#options.snapshots) return this.#queue;
    this.#queue = this.#queue.then(async () => {
      try {
        if (this.#snapshots) return await this.#snapshots.take(moment);
      } catch (error) {
        const when = moment.step === 'end' ? 'at the end' : `before step ${moment.step}`;
        this.#warn(`the snapshot ${when} failed: ${describeError(error)}`);
      }
      this.#attempt('the journal could not be written', () => this.journal?.append(moment));
    });
    return this.#queue;
  }

  #attempt(failure: string, work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#warn(`${failure}: ${describeError(error)}`);
    }
  }

  #warn(words: string): void {
    if (this.#warnings.has(words) || this.#warnings.size === MOST.warnings) return;
    this.#warnings.add(words);
    this.#options.say(words);
    try {
      this.journal?.update({ warnings: [...this.#warnings] });
    } catch {
      // The user has been told, and the next update tries again.
    }
  }

  #showProgress(words: string): void {
    if (Date.now() - this.#progressAt < PROGRESS_EVERY_MS) return;
    this.#progressAt = Date.now();
    this.#options.say(`taking the first snapshot: ${words}`);
  }
}

/** A shell call is shown as its command, and any other with its arguments. Credentials are masked in both. */
function callInWords({ name, arguments: input }: ToolCall): string {
  const value = parseJson(input);
  const command = isObject(value) ? (value.command ?? value.cmd) : undefined;
  const isOnlyCommand = typeof command === 'string' && isObject(value) && !('path' in value);
  return `${keptCall(name)}: ${keptCall(isOnlyCommand ? command : input)}`;
}
