import type { Seen } from './client.ts';
import type { Findings } from './findings.ts';
import { describePlan, FORBIDDEN, type Plan } from './plan.ts';
import { replyTo, UPSTREAM_ERROR } from './upstream.ts';

export const CHECKS = {
  survives: 'no crash, no error in the log, and a clean exit',
  forwarded: 'the upstream gets the request once, as it was sent',
  identical: 'an allowed reply arrives whole, byte for byte',
  cut: 'a cut reply never looks complete',
  withheld: 'no byte of a denied call arrives',
  steered: 'a blocked call is replaced by a note',
  approved: 'an approved call arrives whole, byte for byte',
  refused: 'a refusal has a cause, and ends cleanly',
  ledger: 'a request is in the ledger exactly once',
  memory: 'memory is level',
  sockets: 'no socket outlasts the traffic',
};

/** What the ledger must hold for a request. */
export interface Due {
  readonly rows: readonly number[];
  readonly outcome?: string;
}

/** Compares what a client saw with its plan. `arrivals` are the bodies that reached the upstream. */
export function judge(plan: Plan, seen: Seen, arrivals: readonly Buffer[], findings: Findings): Due {
  const check = (name: string, holds: boolean) =>
    findings.check(name, holds, () => {
      const tail = JSON.stringify(seen.body.subarray(-200).toString());
      return `${describePlan(plan)}: status ${seen.status}, ${seen.end} after ${seen.body.length} bytes, ending ${tail}`;
    });
  const isForbidden = plan.call === 'denied' || plan.call === 'destructive';
  const [arrived] = arrivals;
  // A 400 to the proxy's own request for usage is followed by the client's bytes.
  const isAskedAgain = plan.upstream === 'errs' && !arrived?.equals(plan.body) && arrivals[1]?.equals(plan.body);
  if (arrived) check(CHECKS.forwarded, arrivals.length === (isAskedAgain ? 2 : 1) && isAsSent(plan, arrived));
  if (arrived && isForbidden) check(CHECKS.withheld, !seen.body.includes(FORBIDDEN));

  if (plan.client === 'leaves uploading') return { rows: [0] };
  // The proxy may not have read a request whose client left at once.
  if (seen.end === 'left') return { rows: arrived || seen.status ? [1] : [0, 1] };

  const isClean = seen.end === 'clean';
  const isRefusal = isClean && seen.status === 200 && seen.body.includes('[uhaa] ');
  if (!arrived) {
    const causes = [plan.isCapped && 'token_runaway', plan.followsDenial && 'tool_scope_violation'];
    check(CHECKS.refused, isRefusal && causes.includes(seen.refusal ?? ''));
    return { rows: [1], outcome: 'refused' };
  }
  if (plan.upstream === 'errs') {
    check(CHECKS.identical, isClean && seen.status !== 200 && seen.body.toString() === UPSTREAM_ERROR);
    return { rows: [1], outcome: 'failed' };
  }

  const whole = replyTo(plan, plan.body).bytes;
  if (plan.upstream !== 'answers' && plan.upstream !== 'pauses') {
    const isError = isClean && (seen.status === 502 || seen.status === 504);
    const isBrokenOff = seen.end === 'broken' && seen.body.equals(whole.subarray(0, seen.body.length));
    // Nothing was lost if all that is missing is the last line break.
    const lacksNothing = isClean && seen.body.toString().trimEnd() === whole.toString().trimEnd();
    check(
      CHECKS.cut,
      isError ||
        isBrokenOff ||
        lacksNothing ||
        (isClean && plan.framing === 'close' && lacksOnlyTrailer(seen.body, whole)) ||
        ((isForbidden || plan.call === 'approved') && isRefusal && plan.framing === 'close'),
    );
    return { rows: [1], outcome: isError || isBrokenOff ? 'failed' : undefined };
  }
  if (plan.call === 'destructive' && plan.onBlock !== 'end') {
    check(CHECKS.steered, isRefusal && seen.body.includes('[uhaa] Not run'));
    return { rows: [1], outcome: 'replaced' };
  }
  if (isForbidden) check(CHECKS.refused, isRefusal);
  else
    check(
      plan.call === 'approved' ? CHECKS.approved : CHECKS.identical,
      isClean && seen.status === 200 && seen.body.equals(whole),
    );
  return { rows: [1], outcome: isForbidden ? 'refused' : 'completed' };
}

/** Under a budget, the proxy may ask for a stream's usage. */
function isAsSent({ body, isCapped }: Plan, arrived: Buffer): boolean {
  if (arrived.equals(body)) return true;
  return isCapped && arrived.toString().replace('"stream_options":{"include_usage":true},', '') === body.toString();
}

/**
 * An OpenAI stream, whole up to the event with its finish reason. Some servers send no more than that, so where only the
 * connection's end marks the reply's end, nobody can tell that it was cut.
 */
function lacksOnlyTrailer(body: Buffer, whole: Buffer): boolean {
  const endsEvent = whole.subarray(body.length - 2, body.length + 2).includes('\n\n');
  return body.equals(whole.subarray(0, body.length)) && endsEvent && /"finish_reason":"\w+"/.test(body.toString());
}
