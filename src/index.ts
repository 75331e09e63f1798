export { type ProxyOptions, type RunningProxy, startProxy } from './server/start-proxy.ts';
export { type AdapterOptions, createAdapter } from './unitares/adapter/create-adapter.ts';
export type { Adapter, Measures, SessionOptions } from './unitares/adapter/types.ts';
export type { GovernanceEvent, NoVerdict, Verdict } from './unitares/types.ts';
