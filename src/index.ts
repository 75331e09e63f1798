export { type ProxyOptions, type RunningProxy, startProxy } from './start-proxy.ts';
export type { Adapter, AdapterOptions, Measures, SessionOptions } from './unitares/adapter.ts';
export { createAdapter } from './unitares/adapter.ts';
export type { GovernanceEvent, NoVerdict, Verdict } from './unitares/types.ts';
