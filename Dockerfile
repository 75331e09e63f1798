FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
RUN ln -s /app/dist/cli/main.js /usr/local/bin/uhaa && install -d -o node -g node -m 700 /data

ENV NODE_ENV=production UHAA_HOME=/data UNITARES_PROXY_HOST=0.0.0.0 UNITARES_PROXY_PORT=11435
USER node
VOLUME /data
EXPOSE 11435
HEALTHCHECK --interval=30s --timeout=10s --start-period=10s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.UNITARES_PROXY_PORT}/_uhaa/health`).then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["uhaa"]
