import { type Attributes, defaultTextMapGetter, ROOT_CONTEXT, SpanKind, SpanStatusCode } from '@opentelemetry/api';
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { describeError } from '../../base/errors.ts';
import { VERSION } from '../../base/version.ts';
import type { Services } from '../../governor/services.ts';
import type { RequestRecord } from '../../store/types.ts';

const NAME = 'uhaa-proxy';
const WARN_EVERY_MS = 60_000;
/** The GenAI conventions' operation, and the provider whose API it is. */
const OPERATIONS: Record<RequestRecord['dialect'], readonly [operation: string, provider: string]> = {
  chat: ['chat', 'openai'],
  responses: ['chat', 'openai'],
  completions: ['text_completion', 'openai'],
  messages: ['chat', 'anthropic'],
  gemini: ['generate_content', 'gcp.gemini'],
  'ollama-chat': ['chat', 'ollama'],
  'ollama-generate': ['text_completion', 'ollama'],
  llamacpp: ['text_completion', 'llama.cpp'],
  embeddings: ['embeddings', 'openai'],
  hermes: ['chat', 'unknown'],
  unread: ['generate_content', 'unknown'],
};

/** Sends a span for each request, made from its row once it has ended. The function returned sends what is left. */
export function keepTracing({ events, log }: Services): () => Promise<void> {
  const { OTEL_EXPORTER_OTLP_TRACES_PROTOCOL, OTEL_EXPORTER_OTLP_PROTOCOL, OTEL_SDK_DISABLED } = process.env;
  if (OTEL_SDK_DISABLED?.toLowerCase() === 'true') return async () => {};
  const protocol = OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || OTEL_EXPORTER_OTLP_PROTOCOL;
  if (protocol === 'grpc')
    log.warn("spans go over HTTP, not gRPC; set OTEL_EXPORTER_OTLP_ENDPOINT to the collector's HTTP port");
  let warnedAt = 0;
  const warn = (error: unknown): void => {
    if (Date.now() - warnedAt < WARN_EVERY_MS) return;
    warnedAt = Date.now();
    log.warn(`spans were not delivered (${describeError(error)}); check OTEL_EXPORTER_OTLP_ENDPOINT`);
  };
  setGlobalErrorHandler(warn);

  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': NAME, 'service.version': VERSION }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(protocol === 'http/json' ? new JsonExporter() : new ProtobufExporter())],
  });
  const tracer = provider.getTracer(NAME, VERSION);
  const propagator = new W3CTraceContextPropagator();

  events.on('request', (record, details) => {
    const { at, durationMs, dialect, model, outcome } = record;
    const span = tracer.startSpan(
      `${OPERATIONS[dialect][0]} ${model}`.trim(),
      { kind: SpanKind.CLIENT, startTime: new Date(at), attributes: attributesOf(record) },
      propagator.extract(ROOT_CONTEXT, details?.traceHeaders ?? {}, defaultTextMapGetter),
    );
    for (const { rule, effect, by, at } of details?.decisions ?? []) {
      span.addEvent('uhaa.decision', { 'uhaa.rule': rule, 'uhaa.effect': effect, 'uhaa.by': by }, new Date(at));
    }
    if (outcome === 'failed' || outcome === 'refused') {
      span
        .setStatus({ code: SpanStatusCode.ERROR })
        .setAttribute('error.type', record.refusal ?? String(record.status ?? '_OTHER'));
    }
    span.end(new Date(at + durationMs));
  });
  return () => provider.shutdown().catch(warn);
}

function attributesOf({ dialect, usage, ...record }: RequestRecord): Attributes {
  const [operation, provider] = OPERATIONS[dialect];
  return {
    'gen_ai.operation.name': operation,
    'gen_ai.provider.name': provider,
    'gen_ai.conversation.id': record.session,
    'gen_ai.request.model': record.model,
    'gen_ai.response.model': record.servedModel ?? undefined,
    'gen_ai.usage.input_tokens': usage.input,
    'gen_ai.usage.output_tokens': usage.output,
    'gen_ai.usage.cache_read.input_tokens': usage.cachedInput,
    'gen_ai.usage.cache_creation.input_tokens': usage.cacheWrite,
    'http.response.status_code': record.status ?? undefined,
    'uhaa.client': record.client || undefined,
    'uhaa.upstream': record.upstream ?? undefined,
    'uhaa.outcome': record.outcome,
    'uhaa.cost.usd': record.usd ?? undefined,
    'uhaa.estimated': usage.estimated,
  };
}
