import type { IncomingHttpHeaders } from 'node:http';
import { Failure } from '../../base/failure.ts';
import type { Services } from '../../governor/services.ts';
import { bearerIn, hasBearer, operatorToken, readOrCreateToken, tokenIfAny } from '../tokens.ts';
import { SignIns } from './sign-in.ts';

const SEND_TOKEN =
  'Send the operator token as a bearer token. It is UHAA_TOKEN, or else the file `token` in UHAA_HOME.';

/** Decides who may use the API and read the metrics. Each method throws a Failure for anyone else. */
export class Access {
  readonly #signIns: SignIns | undefined;
  readonly #metricsToken: string | undefined;

  constructor({ settings, log, ledger }: Services) {
    const token = tokenIfAny(
      () => operatorToken(settings),
      (problem) => log.warn(`the console is closed: ${problem}`),
    );
    this.#signIns = token === undefined ? undefined : new SignIns(token, ledger);
    this.#metricsToken = tokenIfAny(
      () => readOrCreateToken(settings.home, 'metrics.token'),
      (problem) => log.warn(`there is no read-only token: ${problem}`),
    );
  }

  async requireOperator(headers: IncomingHttpHeaders): Promise<void> {
    const isAccepted = await this.#signInsFor(headers).accepts(bearerIn(headers.authorization) ?? '');
    if (!isAccepted) throw unauthorized(SEND_TOKEN);
  }

  async requireReader(headers: IncomingHttpHeaders): Promise<void> {
    if (!hasBearer(headers.authorization, this.#metricsToken)) await this.requireOperator(headers);
  }

  signOut(headers: IncomingHttpHeaders): Promise<void> {
    return this.#signInsFor(headers).end(bearerIn(headers.authorization) ?? '');
  }

  async signIn(headers: IncomingHttpHeaders): Promise<string> {
    const pass = await this.#signInsFor(headers).passFor(bearerIn(headers.authorization) ?? '');
    if (pass === undefined) throw unauthorized('That is neither the token nor an unused link. Run `uhaa console`.');
    return pass;
  }

  #signInsFor(headers: IncomingHttpHeaders): SignIns {
    if (isFromAnotherSite(headers)) {
      throw new Failure(403, 'origin_not_allowed', 'Other sites may not use this API. Open the console at /_uhaa/.');
    }
    if (!this.#signIns) throw unauthorized('This proxy has no operator token; its log says why. Set UHAA_TOKEN.');
    return this.#signIns;
  }
}

/** A page on another port of localhost counts as another site here, although it may call the models. */
function isFromAnotherSite({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders): boolean {
  if (site !== undefined) return site !== 'same-origin' && site !== 'none';
  return origin !== undefined && origin.replace(/^https?:\/\//, '') !== host;
}

function unauthorized(message: string): Failure {
  return new Failure(401, 'unauthorized', message);
}
