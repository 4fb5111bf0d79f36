# Untested: this has never been run.
#
#   CALLWARD_API_KEY=… CALLWARD_ADMIN_PASSWORD=… docker compose up --build

services:
  callward:
    build: .
    ports: ["127.0.0.1:8000:8000"]
    environment:
      CALLWARD_API_KEY: ${CALLWARD_API_KEY:?set a key of 16 or more characters for clients}
      # If it is empty, one is generated into /var/lib/callward/admin-password.
      CALLWARD_ADMIN_PASSWORD: ${CALLWARD_ADMIN_PASSWORD:-}
    configs:
      - { source: callward, target: /etc/callward/config.json }
    volumes: ["state:/var/lib/callward"]
    init: true
    restart: unless-stopped
    stop_grace_period: 15s

configs:
  callward:
    content: |
      {
        "serve": {
          "baseUrl": "http://localhost:8000",
          "apiKeys": { "team": "$${CALLWARD_API_KEY}" }
        }
      }

volumes:
  state:
