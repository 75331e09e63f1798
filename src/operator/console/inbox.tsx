import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { formatCount, formatElapsed } from '../figures.ts';
import type { PendingReport } from '../reports.ts';
import { type ApiError, asApiError, call } from './client.ts';
import { Badge, CallText, Name, Problem } from './parts.tsx';
import { sessionHref } from './route.ts';

type Question = PendingReport['questions'][number];

/** The calls that wait for a person, above every page. */
export function Inbox({
  questions,
  onDone,
}: {
  readonly questions: readonly Question[];
  readonly onDone: () => void;
}): VNode | null {
  const [error, setError] = useState<ApiError>();
  const [answered, setAnswered] = useState<readonly string[]>([]);
  const answer = (id: string, verb: string): void => {
    setError(undefined);
    setAnswered([...answered, id]);
    call('POST', `pending/${id}/${verb}`)
      .catch((cause: unknown) => {
        setError(asApiError(cause));
        setAnswered(answered);
      })
      .finally(onDone);
  };
  if (questions.length === 0 && !error) return null;
  return (
    <section class="inbox" aria-label="Waiting for approval">
      {questions.length > 0 && <h2>{formatCount(questions.length, 'call')} waiting for approval</h2>}
      <Problem error={error} />
      {questions.map((question, place) => (
        // Made anew when it moves up, so that a press meant for the one before it cannot approve it.
        <Card
          key={`${question.id} ${place}`}
          question={question}
          isAnswered={answered.includes(question.id)}
          onAnswer={answer}
        />
      ))}
    </section>
  );
}

const READ_BEFORE_APPROVAL_MS = 600;

function Card(props: {
  readonly question: Question;
  readonly isAnswered: boolean;
  readonly onAnswer: (id: string, verb: string) => void;
}): VNode {
  const { id, session, title, tool, guard, reason, call: text, expiresAt } = props.question;
  const [isFresh, setFresh] = useState(true);
  useEffect(() => void setTimeout(() => setFresh(false), READ_BEFORE_APPROVAL_MS), []);
  return (
    <article class="card question">
      <header>
        <a href={sessionHref(session)}>
          <Name text={title} />
        </a>
        <Badge tone="warn">{guard}</Badge>
        <span class="quiet">{formatElapsed(Math.max(1000, expiresAt - Date.now()))} left</span>
      </header>
      <p>
        <code>
          <Name text={tool} />
        </code>{' '}
        {reason}
      </p>
      <CallText text={text} />
      <div class="orders">
        <button type="button" disabled={props.isAnswered} onClick={() => props.onAnswer(id, 'deny')}>
          Deny
        </button>
        <button
          type="button"
          class="primary"
          disabled={props.isAnswered || isFresh}
          onClick={() => props.onAnswer(id, 'approve')}
        >
          Approve once
        </button>
      </div>
    </article>
  );
}
