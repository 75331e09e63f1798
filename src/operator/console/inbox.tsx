import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { formatCount, formatElapsed } from '../figures.ts';
import type { PendingReport } from '../reports.ts';
import { CallText } from './call-text.tsx';
import { call } from './client.ts';
import { Badge, Name, PressResult } from './parts.tsx';
import { type Presses, usePresses } from './presses.ts';
import { sessionHref } from './route.ts';
import { SteadyButton, useKeptInPlace } from './steady.tsx';

type Question = PendingReport['questions'][number];

/** The calls that wait for a person, above every page. */
export function Inbox(props: { readonly questions: readonly Question[]; readonly onDone: () => void }): VNode | null {
  const { questions, onDone } = props;
  const area = useRef<HTMLElement>(null);
  const presses = usePresses(onDone);
  const cards = useKeptInPlace(new Map(questions.map((each) => [each.id, each])), area, presses.isOpen);
  if (cards.length === 0) return null;
  return (
    <section ref={area} class="inbox" aria-label="Waiting for approval">
      <h2>{questions.length > 0 ? formatCount(questions.length, 'call') : 'No call'} waiting for approval</h2>
      {cards.map(({ key, item, isGone }) => (
        <Card key={key} question={item} isGone={isGone} presses={presses} />
      ))}
    </section>
  );
}

function Card(props: { readonly question: Question; readonly isGone: boolean; readonly presses: Presses }): VNode {
  const { question, isGone, presses } = props;
  const { id, session, title, labels, tool, guard, reason, expiresAt } = question;
  const press = presses.of(id);
  const isOver = isGone || (press !== undefined && press.state !== 'failed');
  const answer = (verb: string, done: string) => (): void =>
    presses.send(id, call('POST', `pending/${id}/${verb}`), done);
  return (
    <article class={isOver ? 'card question over' : 'card question'}>
      <header>
        <a href={sessionHref(session)}>
          <Name text={title} />
        </a>
        <Badge tone="warn">{guard}</Badge>
        <span class="quiet">{isOver ? 'Ended' : `${formatElapsed(Math.max(1000, expiresAt - Date.now()))} left`}</span>
      </header>
      <small>
        <span class="id">{session}</span> <Name text={labels} />
      </small>
      <p>
        <code>
          <Name text={tool} />
        </code>{' '}
        {reason}
      </p>
      <CallText text={question.call} flagged={question.flaggedLines} />
      <div class="answer">
        <PressResult
          press={press}
          otherwise={isGone ? 'This call is no longer waiting.' : ''}
          onDismiss={() => presses.dismiss(id)}
        />
        <div class="orders">
          <SteadyButton disabled={isOver} onClick={answer('deny', 'Denied. The call was not delivered.')}>
            Deny
          </SteadyButton>
          <SteadyButton
            class="primary"
            disabled={isOver}
            onClick={answer('approve', 'Approved. The call was released.')}
          >
            Approve once
          </SteadyButton>
        </div>
      </div>
    </article>
  );
}
