export { type AdapterOptions, createAdapter } from './create-adapter.ts';
export { type ProxyOptions, type RunningProxy, startProxy } from './start-proxy.ts';
export type { Adapter, Measures, SessionOptions } from './unitares/adapter-types.ts';
export type { GovernanceEvent, NoVerdict, Verdict } from './unitares/types.ts';
