import type { IncomingMessage } from 'node:http';
import type { Dispatcher } from 'undici';
import type { Failure } from '../base/failure.ts';
import type { Client, UpstreamSettings } from '../config/settings.ts';
import type { Masks } from '../credentials/masks.ts';
import type { Edit } from '../dialects/request/edits.ts';
import type { DialectRequest } from '../dialects/request/request.ts';
import type { AdmissionRequest, ModelChoice } from '../governor/admission.ts';
import type { Services } from '../governor/services.ts';
import type { SessionContext } from '../governor/sessions/context.ts';
import type { Settlement } from '../governor/settlement.ts';
import type { GuardPlace } from '../guard/types.ts';
import type { Refusal } from '../policy/decision.ts';
import type { ReplyFacts, RequestFacts } from '../policy/facts.ts';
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
  /** On a run's port, the session that every request belongs to. */
  readonly sessionName: string | undefined;
  /** What every request must carry, as the first segment of its path or as its API key. */
  readonly secret: string | undefined;
  readonly place: GuardPlace;
  readonly witness: ReplyWitness | undefined;
}

/** `uhaa run` sees each whole reply before its agent can act on the calls, so that it can take a snapshot. */
export interface ReplyWitness {
  /** The reply's calls are held until this settles, in either mode. It never rejects. */
  beforeRelease(request: RequestFacts, reply: ReplyFacts, refusal: Refusal | undefined): Promise<void>;
}

/** A request that has passed the checks of host, origin and key. */
export interface Incoming {
  readonly listener: Listener;
  readonly raw: IncomingMessage;
  readonly target: Target;
  readonly client: Client;
  readonly reply: ClientReply;
  /** Set where the body had to be read to tell what kind of request it is. */
  readonly body?: ReceivedBody;
}

/** The facts about a request that the proxy forwards. */
export interface SentRequest extends RequestFacts {
  /** The name by which its upstream is chosen. */
  readonly routingModel: string;
  /** The edits that ask for the reply's usage. There are none if the reply will carry it anyway. */
  usageEdits?(): Edit[];
  /** Unset on a route whose reply we cannot read, since its placeholders could not be restored. */
  maskingEdits?(masks: Masks): Promise<Edit[]>;
  /** Returns the decoded body with the request's own edits and `more` applied. Undefined if there is nothing to change. */
  edited?(more: readonly Edit[]): Buffer | undefined;
}

/** A governed request, as it travels through the five phases. */
export interface Exchange<Request extends SentRequest = DialectRequest> extends Incoming {
  readonly at: number;
  readonly kind: Pick<RequestKind<Request>, 'name' | 'routeName'>;
  /** Replaced, with the target, only when the router fills in the model. */
  request: Request;
  readonly body: ReceivedBody;
  target: Target;
  readonly context: SessionContext;
  /**
   * An error thrown while reading the request or finding its session. A Failure ends the request; other errors follow
   * `on_error`.
   */
  readonly fault: unknown;
  /** Set once the request is admitted. */
  upstream: Upstream | undefined;
}

/** The parts of the five phases in which completions, embeddings and unread routes differ. Each is a file in `kinds`. */
export interface RequestKind<Request extends SentRequest> {
  readonly name: RequestRecord['dialect'];
  /** For an unread route: its method and path, as the ledger records them. */
  readonly routeName?: string;
  /** The session of the requests that name none. Without it, each request's session is inferred. */
  readonly sharedSession?: string;
  read(incoming: Incoming, body: ReceivedBody): Request;
  /** Chooses a model, if the request leaves that to us. */
  route?(exchange: Exchange<Request>): Promise<ModelChoice | Failure> | undefined;
  admit(exchange: Exchange<Request>, input: AdmissionRequest): Refusal | Promise<Refusal | undefined>;
  refuse(exchange: Exchange<Request>, refusal: Refusal): Ending;
  forwardAndWatch(exchange: Exchange<Request>): Promise<Ending>;
}

export interface Ending {
  readonly outcome: RequestRecord['outcome'];
  /** The status to record, for an exchange whose answer does not go to the client. */
  readonly status?: number | null;
  readonly refusal?: Refusal | undefined;
  /** As much of the reply as had arrived. Unset if the request never reached a model. */
  readonly facts?: Settlement['reply'];
  readonly firstByteAt?: number | undefined;
}
