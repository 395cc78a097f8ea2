# One gateway on each machine whose client has the meta value cellblock = true. See docs/cluster.md.

variable "program" {
  default = "/usr/bin/cellblock"
}

variable "state_dir" {
  description = "The same as the keeper's"
  default     = "/var/lib/cellblock"
}

variable "release" {
  description = "Any text. Changing it restarts the gateways one by one, as after a new package"
  default     = "1"
}

variable "stagger" {
  description = "Between one machine's restart and the next"
  default     = "30s"
}

variable "config" {
  description = "The gateway's config, as JSON"
  default     = "{\"max_memory_mb\": 7168}"
}

job "cellblock" {
  type = "system"

  constraint {
    attribute = "${meta.cellblock}"
    value     = "true"
  }

  update {
    max_parallel = 1
    stagger      = var.stagger
  }

  group "gateway" {
    network {
      port "http" {}
    }

    # Its sessions wait for it on this machine, so it is never given up.
    restart {
      mode     = "delay"
      delay    = "1s"
      attempts = 10
      interval = "30s"
    }

    # The group's, so that it stays listed while its task restarts.
    service {
      provider = "nomad"
      name     = "cellblock"
      port     = "http"

      check {
        type     = "http"
        path     = "/healthz"
        interval = "5s"
        timeout  = "5s"
      }
    }

    # Time for the proxy to send new requests elsewhere.
    shutdown_delay = "3s"

    task "gateway" {
      driver       = "raw_exec"
      kill_signal  = "SIGTERM"
      kill_timeout = "75s" # above save_timeout_s

      config {
        command = var.program
        args = [
          "keeper", "--state-dir", var.state_dir, "--serve", "--",
          "--node", "${node.unique.name}",
          "--peers", "file:${NOMAD_TASK_DIR}/nodes",
          "--listen", "${NOMAD_ADDR_http}",
          "--config", "${NOMAD_SECRETS_DIR}/config.json",
        ]
      }

      env {
        CELLBLOCK_RELEASE = var.release
      }

      template {
        destination = "secrets/config.json"
        perms       = "600"

        # Draining a machine stops its keeper, at which the gateway quits. That must fit within the
        # kill_timeout of both jobs.
        data = jsonencode(merge({ move_on_quit_s = 25 }, jsondecode(var.config), { keep_sessions = true }))
      }

      template {
        destination = "secrets/token.env"
        perms       = "600"
        env         = true
        data        = <<-END
          CELLBLOCK_TOKEN={{ with nomadVar "nomad/jobs/cellblock" }}{{ .token.Value | toJSON }}{{ end }}
        END
      }

      # The gateway reads it every second.
      template {
        destination = "local/nodes"
        change_mode = "noop"
        data        = <<-END
          {{ range nomadService "cellblock" }}
          {{ if .Address | contains ":" }}[{{ .Address }}]{{ else }}{{ .Address }}{{ end }}:{{ .Port }}
          {{ end }}
        END

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      # This is only the stand-in. The gateway counts against the keeper.
      resources {
        memory = 32
      }
    }
  }
}
