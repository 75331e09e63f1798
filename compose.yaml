# docs/deployment.md explains each of these.
#   docker compose up
#   UNITARES_PROXY_UPSTREAM=http://ollama:11434 docker compose --profile webui up
#   POSTGRES_PASSWORD=… docker compose --profile replicas up balancer
name: uhaa

x-environment: &environment
  UNITARES_PROXY_UPSTREAM: ${UNITARES_PROXY_UPSTREAM:-http://host.docker.internal:11434}
  # These come from the shell or from .env, and stay unset otherwise.
  UNITARES_PROXY_MODE:
  UNITARES_MCP_URL:
  UNITARES_BEARER:
  UHAA_POLICY:
  UHAA_TOKEN:

x-proxy: &proxy
  build: .
  restart: unless-stopped
  # Long enough for the proxy to drain its streams.
  stop_grace_period: 15s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Docker Desktop knows this name; on Linux it has to be given.
  extra_hosts: ["host.docker.internal:host-gateway"]

x-replica: &replica
  <<: *proxy
  profiles: [replicas]
  environment:
    <<: *environment
    UHAA_CONFIG: /etc/uhaa.yaml
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  configs: [{source: replica, target: /etc/uhaa.yaml}]
  # One home, so that both accept the same operator token.
  volumes: ["replica-home:/data"]
  depends_on:
    postgres: {condition: service_healthy}

services:
  proxy:
    <<: *proxy
    environment: *environment
    ports: ["127.0.0.1:11435:11435"]
    volumes: ["home:/data"]

  ollama:
    profiles: [webui]
    image: ollama/ollama
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]

  open-webui:
    profiles: [webui]
    image: ghcr.io/open-webui/open-webui:main
    restart: unless-stopped
    environment:
      OLLAMA_BASE_URL: http://proxy:11435
      ENABLE_OPENAI_API: "false"
      # Tells the proxy each chat's id and whose chat it is. The person's name and address go no further.
      ENABLE_FORWARD_USER_INFO_HEADERS: "true"
    ports: ["127.0.0.1:3000:8080"]
    volumes: ["open-webui:/app/backend/data"]
    depends_on: [proxy, ollama]

  replica-1: *replica
  replica-2: *replica

  postgres:
    profiles: [replicas]
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: uhaa
      POSTGRES_PASSWORD:
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that sets up a new database listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=uhaa]
      interval: 2s
      retries: 30

  balancer:
    profiles: [replicas]
    image: nginx:stable-alpine
    restart: unless-stopped
    configs: [{source: balancer, target: /etc/nginx/conf.d/default.conf}]
    ports: ["127.0.0.1:11436:80"]
    depends_on:
      # nginx looks the replicas up once, as it starts.
      replica-1: {condition: service_started, restart: true}
      replica-2: {condition: service_started, restart: true}

configs:
  replica:
    content: |
      store: postgres://uhaa@postgres/uhaa
  balancer:
    content: |
      upstream replicas {
        zone replicas 64k;
        server replica-1:11435;
        server replica-2:11435;
      }
      map $$http_upgrade $$connection_upgrade {
        default upgrade;
        '' close;
      }
      server {
        listen 80;
        # Codex names its session in session_id.
        underscores_in_headers on;
        access_log off;
        client_max_body_size 0;
        location / {
          proxy_pass http://replicas;
          proxy_http_version 1.1;
          proxy_set_header Host $$http_host;
          proxy_set_header Upgrade $$http_upgrade;
          proxy_set_header Connection $$connection_upgrade;
          proxy_buffering off;
          proxy_request_buffering off;
          proxy_connect_timeout 2s;
          proxy_read_timeout 1h;
        }
      }

volumes:
  home:
  ollama:
  open-webui:
  postgres:
  replica-home:
