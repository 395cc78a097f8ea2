# The parent of each machine's gateways and sessions. Stopping or changing this job moves the
# sessions or puts them to sleep, so it is apart from the gateway's, and an upgrade leaves it alone.

variable "program" {
  default = "/usr/bin/cellblock"
}

variable "state_dir" {
  default = "/var/lib/cellblock"
}

variable "memory_mb" {
  description = "What Nomad sets aside on each machine for the gateway and all its sessions"
  default     = 8192
}

job "cellblock-keeper" {
  type = "system"

  constraint {
    attribute = "${meta.cellblock}"
    value     = "true"
  }

  group "keeper" {
    restart {
      mode  = "delay"
      delay = "1s"
    }

    task "keeper" {
      driver       = "raw_exec"
      kill_timeout = "75s" # above save_timeout_s

      config {
        command = var.program
        args    = ["keeper", "--state-dir", var.state_dir]
      }

      resources {
        memory = var.memory_mb
      }
    }
  }
}
