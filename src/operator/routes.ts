import type { FastifyInstance } from 'fastify';
import type { Gateway } from '../proxy/exchange.ts';
import { healthOf } from './health.ts';

/** Everything under `/_uhaa/`. None of it is ever forwarded. */
export function registerOwnRoutes(app: FastifyInstance, gateway: Gateway): void {
  app.get('/_uhaa/health', () => healthOf(gateway));
}
