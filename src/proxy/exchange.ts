import type { IncomingMessage } from 'node:http';
import type { Dispatcher } from 'undici';
import type { Client, UpstreamSettings } from '../config/settings.ts';
import type { DialectRequest } from '../dialects/request/request.ts';
import type { Dialect } from '../dialects/types.ts';
import type { Services } from '../governor/services.ts';
import type { SessionContext } from '../governor/sessions/context.ts';
import type { GuardPlace } from '../guard/types.ts';
import type { Refusal } from '../policy/decision.ts';
import type { ReplyFacts } from '../policy/facts.ts';
import type { RequestRecord } from '../store/types.ts';
import type { BodyReader, ReceivedBody } from './body/body.ts';
import type { Target } from './edge/target.ts';
import type { ClientReply } from './reply/client-reply.ts';
import type { Upstream } from './upstream/upstream.ts';

/** One listening port, and where its requests go. Several can share one process's services. */
export interface Listener {
  readonly services: Services;
  readonly upstreams: readonly [Upstream, ...Upstream[]];
  readonly upstreamSettings: readonly UpstreamSettings[];
  readonly dispatcher: Dispatcher;
  readonly bodies: BodyReader;
  readonly via: string;
  /** The one session that every request belongs to, where a launcher knows it. */
  readonly sessionName: string | undefined;
  /** What every request must carry, as the first segment of its path or as its API key. */
  readonly secret: string | undefined;
  readonly place: GuardPlace;
}

/** A request that has passed the checks of host, origin and key. */
export interface Incoming {
  readonly listener: Listener;
  readonly raw: IncomingMessage;
  readonly target: Target;
  readonly client: Client;
  readonly reply: ClientReply;
}

/** A governed request, as it travels through the five phases. */
export interface Exchange extends Incoming {
  readonly at: number;
  readonly dialect: Dialect;
  /** Replaced, with the body and the target, only when the router fills in the model. */
  request: DialectRequest;
  body: ReceivedBody;
  target: Target;
  readonly context: SessionContext;
  /** What was thrown while the request was read or its session sought. Unless it is a Failure, the request goes on. */
  readonly fault: unknown;
  /** Chosen at admission. */
  upstream: Upstream | undefined;
}

export interface Ending {
  readonly outcome: RequestRecord['outcome'];
  /** For an exchange whose answer does not go to the client. */
  readonly status?: number | null;
  readonly refusal?: Refusal | undefined;
  /** Set if the model was set to work, with what had come of its reply by the end. */
  readonly facts?: ReplyFacts | undefined;
  readonly firstByteAt?: number | undefined;
}
