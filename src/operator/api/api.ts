import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { Failure } from '../../base/failure.ts';
import { printable } from '../../base/text.ts';
import { parseDate, parseDuration, parseSince } from '../../base/units.ts';
import { journalOfSession } from '../../journal/journal.ts';
import { reportOf } from '../../journal/report.ts';
import type { Listener } from '../../proxy/exchange.ts';
import { questionsById } from '../../store/sql/questions.ts';
import { StoreError } from '../../store/sql/sql.ts';
import { DAY_MS } from '../../store/sql/totals.ts';
import type { Store } from '../../store/store.ts';
import type { SessionRecord } from '../../store/types.ts';
import { answerQuestion } from '../answers.ts';
import { EMERGENCY, liftHaltOn, type OrderContext, orderHalt } from '../controls.ts';
import { coverageReport } from '../coverage.ts';
import { grantSymptoms, revokeGrant } from '../grants.ts';
import { listKeys } from '../key-list.ts';
import { addKey, editKey, revokeKey } from '../keys.ts';
import { checkedReason, killSession, killUnseen, resumeSession } from '../orders.ts';
import { fleetReport, overviewReport, pendingReport, sessionReport, statusReport } from '../reports.ts';
import { reportView } from '../run-report.ts';
import { readUsageFields, usageByDay, usageCsv, usageRows } from '../usage.ts';
import { outcomeView } from '../views.ts';

/** Limits how many requests the coverage report reads, because the console polls it in the serving process. */
const COVERAGE_REQUESTS = 20_000;

const wholeNumber = z.coerce.number().int().min(0);
const PATH = z.object({ id: z.string() });
const OVERVIEW = z.strictObject({ range: z.enum(['1h', '24h', '7d', '30d', 'auto']).default('24h') });
const FLEET = z.strictObject({
  search: z.string().trim().max(200).default(''),
  show: z.enum(['all', 'flagged', 'unflagged']).default('all'),
  limit: wholeNumber.min(1).max(500).default(50),
  offset: wholeNumber.default(0),
});
const SESSION = z.strictObject({ before: wholeNumber.min(1).optional(), around: wholeNumber.optional() });
const KILL = z.strictObject({ reason: z.string() });
const GRANT = z.strictObject({
  symptoms: z.array(z.string()).optional(),
  guards: z.array(z.string()).optional(),
  once: z.boolean().optional(),
  call: z.string().optional(),
  duration: z
    .string()
    .transform(parseDuration)
    .pipe(z.number('use a time with its unit, such as 30m or 1h'))
    .optional(),
  reason: z.string().optional(),
});
const HALT = z.strictObject({ client: z.string().nullish(), reason: z.string().optional() });
const KEY_CHANGES = z.looseObject({ name: z.never('a key keeps its name').optional() });
const DAYS = z.strictObject({
  since: z
    .string()
    .default('7d')
    .transform(parseSince)
    .pipe(z.number('use a time such as 7d, or a date such as 2026-03-01')),
  until: z
    .string()
    .transform(parseDate)
    .pipe(z.number('use a date such as 2026-03-31'))
    .transform((day) => day + DAY_MS)
    .optional(),
  client: z.string().optional(),
  user: z.string().optional(),
  model: z.string().optional(),
  agent: z.string().optional(),
  upstream: z.string().optional(),
});
const USAGE = DAYS.extend({ by: z.string().default('client'), format: z.enum(['json', 'csv']).default('json') });
const ANSWERS = { approve: 'approved', deny: 'denied' } as const;

/** The routes under `/_uhaa/api/`, for a caller who has already been let in. */
export function registerApi(api: FastifyInstance, listener: Listener): void {
  // A saved file replaces `services.settings`, so each route reads that afresh.
  const { services } = listener;
  const { ledger } = services;

  const { controls } = ledger;
  /** If the ledger is down, `use` gets the error in place of a store, so that stops and revocations still work. */
  const withOrderContext = <Result>(use: (context: OrderContext) => Promise<Result>): Promise<Result> =>
    ledger
      .refreshControls()
      .then(() => ledger.query((store) => use({ controls, store, isServing: true })))
      .catch((error: unknown) =>
        error instanceof StoreError ? use({ controls, store: error, isServing: true }) : Promise.reject(error),
      );
  const withSession = <Result>(
    request: FastifyRequest,
    use: (store: Store, session: SessionRecord) => Promise<Result>,
  ): Promise<Result> =>
    ledger.query(async (store) => {
      const { id } = read(PATH, request.params);
      const session = await store.session(id);
      if (!session) throw notFound('session', id);
      return use(store, session);
    });

  api.get('/status', () => statusReport(listener));
  api.get('/overview', ({ query }) => ledger.query((store) => overviewReport(store, read(OVERVIEW, query).range)));
  api.get('/coverage', () =>
    ledger.query((store) => coverageReport(store, services.settings, Date.now() - 7 * DAY_MS, COVERAGE_REQUESTS)),
  );
  api.get('/sessions', ({ query }) => ledger.query((store) => fleetReport(store, read(FLEET, query))));
  api.get('/sessions/:id', (request) =>
    withSession(request, (store, session) => sessionReport(store, session, read(SESSION, request.query))),
  );

  api.get('/sessions/:id/run', async ({ params }) => {
    const journal = journalOfSession(services.settings.home, read(PATH, params).id);
    return { report: journal ? reportView(reportOf(journal)) : null };
  });

  api.post('/sessions/:id/kill', ({ params, body }) =>
    withOrderContext(async (context) => {
      const { store } = context;
      const [{ id }, { reason }] = [read(PATH, params), read(KILL, body)];
      if (store instanceof StoreError)
        return { session: { id }, certificate: null, ...(await killUnseen(context, id, reason)) };
      if (!(await store.session(id))) throw notFound('session', id);
      const outcome = await killSession(store, services.settings.home, id, reason, context);
      const { saved, certificate = null, unstored } = outcome;
      if ('problem' in saved)
        services.log.error({ session: id }, `the stop report could not be saved: ${saved.problem}`);
      return outcomeView(outcome, { certificate, unstored });
    }),
  );
  api.post('/kill', ({ body }) => {
    const { client = null, reason } = read(HALT, body);
    return withOrderContext((context) =>
      orderHalt(context, services.settings, client, checkedReason(reason || EMERGENCY)),
    );
  });
  api.post('/resume', ({ body }) =>
    withOrderContext((context) => liftHaltOn(context, read(HALT, body).client ?? null)),
  );
  api.get('/usage', async ({ query }, reply) => {
    const { by: fields, format, ...period } = read(USAGE, query);
    const by = readUsageFields(fields);
    const rows = await ledger.query((store) => usageRows(store, { ...period, by }));
    return format === 'csv' ? reply.type('text/csv; charset=utf-8').send(usageCsv(by, rows)) : rows;
  });
  api.get('/usage/days', ({ query }) => ledger.query((store) => usageByDay(store, read(DAYS, query))));
  api.get('/keys', () => withOrderContext(async (context) => listKeys(context, services.settings)));
  api.post('/keys', ({ body }) => withOrderContext((context) => addKey(context, services.settings, body ?? {})));
  api.patch('/keys/:id', ({ params, body }) => {
    const terms = { ...read(KEY_CHANGES, body), name: read(PATH, params).id };
    return withOrderContext((context) => editKey(context, services.settings, terms));
  });
  api.delete('/keys/:id', ({ params }) =>
    withOrderContext((context) => revokeKey(context, services.settings, read(PATH, params).id)),
  );
  api.post('/sessions/:id/resume', (request) =>
    withSession(request, async (store, { id }) => {
      const outcome = await resumeSession(store, id);
      return outcomeView(outcome, { resumed: !outcome.declined, declined: outcome.declined });
    }),
  );
  api.post('/sessions/:id/grants', (request) =>
    withSession(request, async (store, { id }) => {
      const { duration, ...terms } = read(GRANT, request.body);
      const outcome = await grantSymptoms(store, id, { ...terms, durationMs: duration });
      return outcomeView(outcome, { grant: outcome.grant });
    }),
  );
  api.get('/pending', () => ledger.query(pendingReport));
  for (const [verb, answer] of Object.entries(ANSWERS)) {
    api.post(`/pending/:id/${verb}`, ({ params }) =>
      ledger.query(async (store) => {
        const { id } = read(PATH, params);
        if ((await questionsById(store, [id])).length === 0) throw notFound('question', id);
        return answerQuestion(store, id, answer);
      }),
    );
  }
  api.delete('/grants/:id', ({ params }) =>
    ledger.query(async (store) => {
      const { id } = read(PATH, params);
      const [grant] = await store.grantsLike(id, 1);
      if (grant?.id !== id) throw notFound('grant', id);
      return revokeGrant(store, id);
    }),
  );
}

function read<Value>(schema: z.ZodType<Value>, input: unknown): Value {
  const result = schema.safeParse(input ?? {});
  if (result.success) return result.data;
  const causes = result.error.issues.map(({ path, message }) => [...path, message].join(': '));
  throw new Failure(400, 'invalid_request', `${printable(causes.join('; '), 500)}. Correct that and send it again.`);
}

function notFound(noun: string, id: string): Failure {
  const message = `The ledger has no ${noun} "${printable(id, 40)}". Give the whole id. Records older than \`retention\` are deleted.`;
  return new Failure(404, 'not_found', message);
}
