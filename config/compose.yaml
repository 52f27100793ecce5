# docker compose -f config/compose.yaml up --detach
name: deepwarm

services:
  deepwarm:
    build: ..
    # Each `up` builds again, so that a newer checkout takes effect.
    pull_policy: build
    ports:
      - "127.0.0.1:8484:8484"
    environment:
      DEEPWARM_STATE__FILE: /data/state.db
      # The daily budget and the reports go by this zone's calendar.
      TZ: ${TZ:-UTC}
      # Without one, each start makes a token, and this prints the dashboard's link:
      #   docker compose -f config/compose.yaml exec deepwarm deepwarm stats --link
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
    # The first release made the volume under this name.
    name: config_state
