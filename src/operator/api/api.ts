import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import { Failure } from '../../base/failure.ts';
import { printable } from '../../base/text.ts';
import { parseDuration } from '../../base/units.ts';
import type { Listener } from '../../proxy/exchange.ts';
import { questionsById } from '../../store/sql/questions.ts';
import { DAY_MS } from '../../store/sql/totals.ts';
import type { Store } from '../../store/store.ts';
import type { SessionRecord } from '../../store/types.ts';
import { answerQuestion } from '../answers.ts';
import { coverageReport } from '../coverage.ts';
import { grantSymptoms, revokeGrant } from '../grants.ts';
import { killSession, type OrderOutcome, resumeSession } from '../orders.ts';
import { fleetReport, overviewReport, pendingReport, sessionReport, statusReport } from '../reports.ts';
import { sessionView } from '../views.ts';

/** The console asks again and again, in the process that serves. */
const COVERAGE_REQUESTS = 20_000;

const wholeNumber = z.coerce.number().int().min(0);
const PATH = z.object({ id: z.string() });
const OVERVIEW = z.strictObject({ range: z.enum(['1h', '24h', '7d', '30d']).default('24h') });
const FLEET = z.strictObject({
  search: z.string().trim().max(200).default(''),
  show: z.enum(['all', 'flagged', 'unflagged']).default('all'),
  limit: wholeNumber.min(1).max(500).default(50),
  offset: wholeNumber.default(0),
});
const SESSION = z.strictObject({ before: wholeNumber.min(1).optional() });
const KILL = z.strictObject({ reason: z.string() });
const GRANT = z.strictObject({
  symptoms: z.array(z.string()).optional(),
  guards: z.array(z.string()).optional(),
  once: z.boolean().optional(),
  duration: z
    .string()
    .transform(parseDuration)
    .pipe(z.number('use a time with its unit, such as 30m or 1h'))
    .optional(),
  reason: z.string().optional(),
});
const ANSWERS = { approve: 'approved', deny: 'denied' } as const;

/** The routes under `/_uhaa/api/`, for a caller who has already been let in. */
export function registerApi(api: FastifyInstance, listener: Listener): void {
  const { ledger, settings } = listener.services;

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
    ledger.query((store) => coverageReport(store, Date.now() - 7 * DAY_MS, COVERAGE_REQUESTS)),
  );
  api.get('/sessions', ({ query }) => ledger.query((store) => fleetReport(store, read(FLEET, query))));
  api.get('/sessions/:id', (request) =>
    withSession(request, (store, session) => sessionReport(store, session, read(SESSION, request.query).before)),
  );

  api.post('/sessions/:id/kill', (request) =>
    withSession(request, async (store, { id }) => {
      const outcome = await killSession(store, settings.home, id, read(KILL, request.body).reason);
      if ('problem' in outcome.saved) {
        listener.services.log.error({ session: id }, `the certificate could not be saved: ${outcome.saved.problem}`);
      }
      return { ...outcomeView(outcome), certificate: outcome.certificate ?? null };
    }),
  );
  api.post('/sessions/:id/resume', (request) =>
    withSession(request, async (store, { id }) => {
      const outcome = await resumeSession(store, id);
      return { ...outcomeView(outcome), resumed: !outcome.declined, declined: outcome.declined };
    }),
  );
  api.post('/sessions/:id/grants', (request) =>
    withSession(request, async (store, { id }) => {
      const { duration, ...terms } = read(GRANT, request.body);
      const outcome = await grantSymptoms(store, id, { ...terms, durationMs: duration });
      return { ...outcomeView(outcome), grant: outcome.grant };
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
  const message = `The ledger has no ${noun} "${printable(id, 40)}". Give the whole id; old ones go after \`retention\`.`;
  return new Failure(404, 'not_found', message);
}

function outcomeView({ session, descendants }: OrderOutcome): object {
  return { session: sessionView(session), descendants };
}
