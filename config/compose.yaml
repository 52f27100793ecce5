# docker compose -f config/compose.yaml up --detach
services:
  deepwarm:
    build: ..
    ports:
      - "127.0.0.1:8484:8484"
    environment:
      DEEPWARM_STATE__FILE: /data/state.db
      # Set this to see prompt excerpts on the dashboard, at /?token=...
      DEEPWARM_SERVER__TOKEN: ${DEEPWARM_SERVER__TOKEN:-}
    volumes:
      - state:/data
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    # Longer than server.shutdown_seconds, so that open streams can finish.
    stop_grace_period: 40s

volumes:
  state:
