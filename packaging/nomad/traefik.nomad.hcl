# The one address of the cluster, on each machine whose client has cellblock_proxy = true.

variable "program" {
  default = "/usr/local/bin/traefik"
}

variable "port" {
  default = 9888
}

job "cellblock-traefik" {
  type = "system"

  constraint {
    attribute = "${meta.cellblock_proxy}"
    value     = "true"
  }

  group "traefik" {
    network {
      port "http" {
        static = var.port
      }
    }

    restart {
      mode  = "delay"
      delay = "1s"
    }

    task "traefik" {
      driver = "raw_exec"

      config {
        command = var.program
        args = [
          "--global.checkNewVersion=false",
          "--global.sendAnonymousUsage=false",
          "--entryPoints.http.address=${NOMAD_ADDR_http}",
          # The default would cut an upload off after a minute.
          "--entryPoints.http.transport.respondingTimeouts.readTimeout=0",
          "--providers.file.directory=${NOMAD_TASK_DIR}/routes",
          "--providers.providersThrottleDuration=100ms",
        ]
      }

      # Any gateway takes any request, so the check is /healthz: a full one is still a way in.
      # Traefik retries a request that it could not begin to send.
      # Retrying on a status makes it read the body first, which keeps quick answers whole: see
      # docs/cluster.md. 421 is safe to retry, because a gateway that sends it has done nothing.
      template {
        destination = "local/routes/cellblock.yaml"
        change_mode = "noop"
        data        = <<-END
          http:
            routers:
              cellblock: {rule: "PathPrefix(`/`)", service: cellblock, middlewares: [retry]}
              small-post:
                rule: "Method(`POST`) && HeaderRegexp(`Content-Length`, `^[0-9]{1,5}$`)"
                service: cellblock
                middlewares: [read-first]
            middlewares:
              retry: {retry: {attempts: 3}}
              read-first:
                retry:
                  attempts: 3
                  status: ["421"]
                  retryNonIdempotentMethod: true
                  maxRequestBodyBytes: 100000
            services:
              cellblock:
                loadBalancer:
                  healthCheck: {path: /healthz, interval: 2s, timeout: 5s}
                  servers:
          {{- range nomadService "cellblock" }}
                    - url: "http://{{ if .Address | contains ":" }}[{{ .Address }}]{{ else }}{{ .Address }}{{ end }}:{{ .Port }}"
          {{- end }}
        END

        wait {
          min = "100ms"
          max = "1s"
        }
      }

      resources {
        memory = 256
      }
    }
  }
}
