import { logLinesDropped } from '../../base/log.ts';
import type { Services } from '../../governor/services.ts';
import type { RequestRecord } from '../../store/types.ts';

// Counts are plain numbers, because they change on every request. prom-client is loaded by the first scrape.

const MAX_SERIES = 100;
const OTHER_MODEL = 'other';
const FIRST_BYTE_BOUNDS = [0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, Number.POSITIVE_INFINITY];

type Labels = Readonly<Record<string, string | number>>;

interface Sample {
  readonly metricName?: string;
  readonly labels: Labels;
  value: number;
}

/** The traffic of one client with one model on one upstream. */
interface Series {
  readonly labels: Labels;
  readonly outcomes: Record<RequestRecord['outcome'], number>;
  readonly tokens: { input: number; output: number };
  /** How many replies began within each bound, and not within the one before. */
  readonly firstBytes: number[];
  firstByteSeconds: number;
  usd: number;
  estimatedUsd: number;
  unpriced: number;
}

/** A counter whose labels come from fixed lists. */
class Counter {
  readonly #samples = new Map<string, Sample>();

  add(labels: Labels, value = 1): void {
    const key = Object.values(labels).join();
    const sample = this.#samples.get(key);
    if (sample) sample.value += value;
    else this.#samples.set(key, { labels, value });
  }

  get samples(): Sample[] {
    return [...this.#samples.values()];
  }
}

export class Metrics {
  readonly #services: Services;
  readonly #series = new Map<string, Series>();
  readonly #refusals = new Counter();
  readonly #decisions = new Counter();
  readonly #credentials = new Counter();
  readonly #checkins = new Counter();
  readonly #rejections = new Counter();

  constructor(services: Services) {
    this.#services = services;
    services.events
      .on('request', (record) => this.#count(record))
      .on('decision', ({ rule, effect }) => this.#decisions.add({ code: rule, effect }))
      .on('decision', ({ rule, effect, evidence }) => {
        if (rule !== 'mask') return;
        for (const [kind, count] of Object.entries(evidence)) this.#credentials.add({ kind, effect }, Number(count));
      })
      .on('rejected', ({ code }) => this.#rejections.add({ code }))
      .on('governance', (event) => {
        if (event.type === 'checkin') this.#checkins.add({ outcome: event.outcome });
      });
  }

  /** In Prometheus's text format. */
  async render(): Promise<{ readonly contentType: string; readonly text: string }> {
    const { AggregatorRegistry } = await import('prom-client');
    const registry = AggregatorRegistry.aggregate([this.#snapshot()]);
    return { contentType: registry.contentType, text: await registry.metrics() };
  }

  #count(record: RequestRecord): void {
    const series = this.#seriesOf(record);
    series.outcomes[record.outcome]++;
    series.tokens.input += record.usage.input;
    series.tokens.output += record.usage.output;
    if (record.usd === null) series.unpriced++;
    else series.usd += record.usd;
    if (record.usage.estimated) series.estimatedUsd += record.usd ?? 0;
    if (record.refusal) this.#refusals.add({ code: record.refusal });
    if (record.firstByteMs === null) return;
    const seconds = record.firstByteMs / 1000;
    const bucket = FIRST_BYTE_BOUNDS.findIndex((bound) => seconds <= bound);
    series.firstBytes[bucket] = (series.firstBytes[bucket] ?? 0) + 1;
    series.firstByteSeconds += seconds;
  }

  /** Clients choose a model's name, so it becomes a label only once it has been served, and while there is room. */
  #seriesOf(record: RequestRecord, model = record.model): Series {
    const { client, upstream, outcome } = record;
    const key = `${client}\n${upstream}\n${model}`;
    const known = this.#series.get(key);
    if (known) return known;
    const hasRoom = this.#series.size < MAX_SERIES;
    if (model !== OTHER_MODEL && !(hasRoom && outcome === 'completed')) return this.#seriesOf(record, OTHER_MODEL);
    const series = newSeries({ client, upstream: upstream ?? '', model });
    this.#series.set(key, series);
    return series;
  }

  #snapshot(): object[] {
    const { ungoverned, openContexts } = this.#services.governor;
    const series = [...this.#series.values()];
    const split = (field: 'outcomes' | 'tokens', label: string): Sample[] =>
      series.flatMap((each) =>
        Object.entries(each[field]).map(([name, value]) => ({ labels: { ...each.labels, [label]: name }, value })),
      );
    const whole = (field: 'usd' | 'estimatedUsd' | 'unpriced'): Sample[] =>
      series.map((each) => ({ labels: each.labels, value: each[field] }));
    const only = (value: number): Sample[] => [{ labels: {}, value }];

    const families: [name: string, type: string, help: string, values: Sample[]][] = [
      ['requests_total', 'counter', 'Requests for generated text, by how they ended.', split('outcomes', 'outcome')],
      ['tokens_total', 'counter', 'Tokens used, estimates included.', split('tokens', 'direction')],
      ['cost_usd_total', 'counter', 'Spend in US dollars.', whole('usd')],
      ['estimated_cost_usd_total', 'counter', 'The part of that which is an estimate.', whole('estimatedUsd')],
      ['unpriced_requests_total', 'counter', 'Requests whose cost is unknown.', whole('unpriced')],
      ['first_byte_seconds', 'histogram', "Time to a reply's first byte.", series.flatMap(firstByteSamples)],
      ['decisions_total', 'counter', 'Decisions that this process took.', this.#decisions.samples],
      [
        'credentials_total',
        'counter',
        'Credentials found in requests, once for each session.',
        this.#credentials.samples,
      ],
      ['refusals_total', 'counter', 'Requests that were refused.', this.#refusals.samples],
      [
        'rejections_total',
        'counter',
        'Requests turned away with 408, 413 or 503, or by an emergency stop outside any session.',
        this.#rejections.samples,
      ],
      ['log_lines_dropped_total', 'counter', 'Log lines that nothing read in time.', only(logLinesDropped())],
      ['checkins_total', 'counter', 'Check-ins with UNITARES.', this.#checkins.samples],
      ['ungoverned_requests_total', 'counter', 'Requests that passed without a check.', only(ungoverned)],
      ['open_streams', 'gauge', 'Requests for generated text that are under way.', only(openContexts)],
    ];
    return families.map(([name, type, help, values]) => ({
      name: `uhaa_${name}`,
      type,
      help,
      values,
      aggregator: 'sum',
    }));
  }
}

function newSeries(labels: Labels): Series {
  return {
    labels,
    outcomes: { completed: 0, refused: 0, replaced: 0, failed: 0, abandoned: 0 },
    tokens: { input: 0, output: 0 },
    firstBytes: FIRST_BYTE_BOUNDS.map(() => 0),
    firstByteSeconds: 0,
    usd: 0,
    estimatedUsd: 0,
    unpriced: 0,
  };
}

function firstByteSamples({ labels, firstBytes, firstByteSeconds }: Series): Sample[] {
  let count = 0;
  const buckets = FIRST_BYTE_BOUNDS.map((bound, index) => {
    count += firstBytes[index] ?? 0;
    const le = Number.isFinite(bound) ? bound : '+Inf';
    return { metricName: 'uhaa_first_byte_seconds_bucket', labels: { ...labels, le }, value: count };
  });
  if (count === 0) return [];
  return [
    ...buckets,
    { metricName: 'uhaa_first_byte_seconds_sum', labels, value: firstByteSeconds },
    { metricName: 'uhaa_first_byte_seconds_count', labels, value: count },
  ];
}
