openapi: 3.1.0
info:
  title: cellblock
  version: "1"
  summary: Sessions of jailed Jupyter kernels, over HTTP and JSON.
  description: |
    `api.md` says how the routes behave. These rules hold for every route:

    - A JSON body is read whatever its `Content-Type`. No body is `{}`, `null` for an optional key
      is its default, and an unknown key gets a 400 that names it.
    - The schemas of replies are exact for this release. A later one may add members, events and
      words, so a client should pass over those that it does not know.
    - `HEAD` works wherever `GET` does.
    - Each `text/event-stream` lists its events under `x-events`. An event's data is JSON.
servers:
  - url: http://127.0.0.1:9888
security:
  - bearer: []
  - query: []
tags:
  - {name: sessions, externalDocs: {url: api.md}}
  - {name: executions, externalDocs: {url: api.md}}
  - {name: notebooks, externalDocs: {url: notebooks.md}}
  - {name: languages, externalDocs: {url: languages.md}}
  - {name: files, externalDocs: {url: files.md}}
  - {name: commands, externalDocs: {url: commands.md}}
  - {name: previews, externalDocs: {url: previews.md}}
  - {name: operations, externalDocs: {url: operations.md}}
  - {name: forks, externalDocs: {url: forks.md}}
  - {name: snapshots, externalDocs: {url: sleep.md}}

paths:
  /v1/sessions:
    post:
      operationId: createSession
      tags: [sessions]
      summary: Start a session
      description: Answers when its kernel is ready, or after 30 s with the state `starting`.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                kernel: {$ref: "#/components/schemas/KernelName"}
                profile: {$ref: "#/components/schemas/ProfileName"}
                limits: {$ref: "#/components/schemas/Limits"}
                env: {$ref: "#/components/schemas/Env"}
                metadata: {$ref: "#/components/schemas/Metadata"}
                workspace: {$ref: "#/components/schemas/WorkspaceName"}
                network: {$ref: "#/components/schemas/Network"}
                secrets: {$ref: "#/components/schemas/Secrets"}
                packages: {$ref: "#/components/schemas/PackageWish"}
                image: {$ref: "#/components/schemas/ImageWish"}
                snapshot:
                  description: >-
                    Start with this snapshot's variables, files and notebook. It rules out `kernel`,
                    `workspace` and `git`. The answer waits for the variables, and has `not_carried`.
                  $ref: "#/components/schemas/SnapshotName"
                git:
                  description: >-
                    A repository to clone into the workspace, within the jail. The answer waits for
                    it, with keep-alives. A failure is a 400 with git's reason, and leaves no session.
                  type: object
                  additionalProperties: false
                  required: [url]
                  properties:
                    url: {type: string, maxLength: 4096}
                    ref: {type: [string, "null"], description: "A branch, a tag or a commit."}
      responses:
        "200":
          description: >-
            Only if the session's environment must be built first, and `Accept` starts with this
            type. The last event is `session` or `error`.
          content:
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: &progress
                  type: object
                  additionalProperties: false
                  required: [text]
                  properties:
                    text: {type: string, description: One line.}
                session: {$ref: "#/components/schemas/Session"}
                error: {$ref: "#/components/schemas/Problem"}
        "201": {$ref: "#/components/responses/NewSession"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listSessions
      tags: [sessions]
      summary: List sessions, oldest first
      description: An admin's token sees those of every owner.
      parameters:
        - {name: state, in: query, schema: {enum: [running, stopped, all], default: all}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sessions, next]
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  next: {$ref: "#/components/schemas/Next"}
                  silent_nodes: {$ref: "#/components/schemas/SilentNodes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/overview:
    get:
      operationId: listSummaries
      tags: [sessions]
      summary: List sessions in brief, oldest first
      description: It is for polling, and costs a small part of what `/v1/sessions` does.
      parameters:
        - {name: state, in: query, schema: {enum: [running, stopped, all], default: all}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page. The members are as in a session.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [sessions, next]
                properties:
                  sessions:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required:
                        [id, name, state, owner, kernel, profile, workspace, forked_from, limits,
                         usage, last_disk_mb, created_at, last_activity_at]
                      properties:
                        id: {$ref: "#/components/schemas/Id"}
                        name:
                          description: The start of `metadata.name`, or else an MCP client's name.
                          type: [string, "null"]
                        state: {enum: [starting, idle, busy, paused, dead, stopped]}
                        owner: {type: string}
                        kernel: {type: [string, "null"]}
                        profile: {$ref: "#/components/schemas/ProfileName"}
                        workspace: {type: [string, "null"]}
                        forked_from: {type: [string, "null"]}
                        limits: {type: object, description: "`memory_mb`, `cpus` and `disk_mb`."}
                        usage: {type: [object, "null"]}
                        last_disk_mb: {type: [integer, "null"]}
                        created_at: {$ref: "#/components/schemas/Time"}
                        last_activity_at: {$ref: "#/components/schemas/Time"}
                  next: {$ref: "#/components/schemas/Next"}
                  silent_nodes: {$ref: "#/components/schemas/SilentNodes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/overview/stopped:
    get:
      operationId: countStopped
      tags: [sessions]
      summary: Say whether the stopped sessions are worth listing again
      responses:
        "200":
          description: Of those that the token may see.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [count, stamp]
                properties:
                  count: {type: integer, minimum: 0}
                  stamp: {type: integer, description: "It changes when one stops, wakes or goes."}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getSession
      tags: [sessions]
      summary: Describe a session
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: updateSession
      tags: [sessions]
      summary: Change a session's limits and metadata
      description: >-
        It answers once the change is in force and stored, and makes all of it or none. A paused or
        stopped session stays so. A limit below what is in use is a conflict.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                limits: {$ref: "#/components/schemas/Limits"}
                metadata: {type: object, description: "The keys to set, and null for any to remove."}
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteSession
      tags: [sessions]
      summary: End a session, and delete its notebook, its executions and its own workspace
      description: It answers when every process has gone.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/interrupt:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: interruptSession
      tags: [sessions]
      summary: Interrupt what is running; queued executions go on
      description: A kernel that is not running is not started.
      requestBody: {$ref: "#/components/requestBodies/OneKernelOrAll"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/stop:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: stopSession
      tags: [sessions]
      summary: Stop a session, and keep its variables, files and notebook
      description: |
        It answers when every process has gone. A session that has already stopped is left as it is.
        If the disk has no room for the variables, the session runs on.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                delete_if_empty:
                  description: Delete it instead if its own workspace holds no files. No variables are saved.
                  type: boolean
                  default: false
                variables: {description: Whether to save them., type: boolean, default: true}
      responses:
        "200":
          description: The stopped session.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Session"}
        "204": {description: "It held no files, and was deleted."}
        "404": {$ref: "#/components/responses/NotFound"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/restart:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: restartSession
      tags: [sessions]
      summary: Restart kernels, or run a stopped session again
      description: Variables and queued executions are lost. Files and the notebook stay.
      requestBody:
        description: Without `kernel`, all the session's kernels.
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                kernel: {$ref: "#/components/schemas/KernelName"}
                replay:
                  description: |
                    Then run again the code that made the variables, as it ran and in that order,
                    less what a rollback or a restoration undid. The first failure aborts the rest.
                  type: boolean
                  default: false
      responses:
        "200":
          description: The session or, for `replay`, the finished executions.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Session"
                  - $ref: "#/components/schemas/Run"
                  - $ref: "#/components/schemas/LateProblem"
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/fork:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: forkSession
      tags: [forks]
      summary: Make a new session with this one's variables, files and notebook
      description: The reply has `not_carried`. Past 16 levels of forks, the answer is 409.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                limits: {$ref: "#/components/schemas/Limits"}
                metadata: {$ref: "#/components/schemas/Metadata"}
                variables:
                  description: With `false`, the fork's kernel starts empty. That suits any language.
                  type: boolean
                  default: true
                timeout_s: {$ref: "#/components/schemas/TurnTimeout"}
      responses:
        "201": {$ref: "#/components/responses/NewSession"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/checkpoints:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listCheckpoints
      tags: [forks]
      summary: List checkpoints, oldest first
      responses:
        "200":
          description: The checkpoints. A session that has stopped has none.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [checkpoints]
                properties:
                  checkpoints: {type: array, items: {$ref: "#/components/schemas/Checkpoint"}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: takeCheckpoint
      tags: [forks]
      summary: Keep the variables and files under a name
      description: It replaces a checkpoint of the same name.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/CheckpointName"}
                timeout_s: {$ref: "#/components/schemas/TurnTimeout"}
      responses:
        "201":
          description: The checkpoint.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Checkpoint"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/checkpoints/{name}:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/CheckpointName"}}
    delete:
      operationId: deleteCheckpoint
      tags: [forks]
      summary: Delete a checkpoint
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/checkpoints/{name}/rollback:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/CheckpointName"}}
    post:
      operationId: rollBack
      tags: [forks]
      summary: Return the variables and files to a checkpoint
      description: >-
        The first kernel's running and queued executions are aborted. The checkpoint and the
        notebook stay. The reply has `not_carried`.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/snapshots:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: takeSnapshot
      tags: [snapshots]
      summary: Keep the variables, files and notebook under a name of the token's
      description: It replaces a snapshot of the same name.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {$ref: "#/components/schemas/SnapshotName"}
                timeout_s: {$ref: "#/components/schemas/TurnTimeout"}
      responses:
        "201": {$ref: "#/components/responses/Snapshot"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/snapshots:
    get:
      operationId: listSnapshots
      tags: [snapshots]
      summary: List the caller's snapshots, oldest first
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [snapshots, next]
                properties:
                  snapshots: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
                  next: {$ref: "#/components/schemas/Next"}
                  silent_nodes: {$ref: "#/components/schemas/SilentNodes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/snapshots/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/SnapshotName"}}
    get:
      operationId: getSnapshot
      tags: [snapshots]
      summary: Describe a snapshot
      responses:
        "200": {$ref: "#/components/responses/Snapshot"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteSnapshot
      tags: [snapshots]
      summary: Delete a snapshot
      description: Sessions that started from it are not affected.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/pause:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: pauseSession
      tags: [forks]
      summary: Stop every process of the session, and its deadlines
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/resume:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: resumeSession
      tags: [forks]
      summary: Let a paused session go on, or wake one that has stopped
      description: |
        A session that wakes is answered when its variables are back, or after 30 s with the state
        `starting`. The reply then has `not_carried`.
      responses:
        "200": {$ref: "#/components/responses/Session"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/network:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getNetwork
      tags: [sessions]
      summary: List the hosts that a session may reach
      responses: &networkResponses
        "200":
          description: The rules that are in force.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Network"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: setNetwork
      tags: [sessions]
      summary: Replace those hosts, within the profile's `may_allow`
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Network"}
      responses: *networkResponses

  /v1/sessions/{id}/network/refused:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listRefusals
      tags: [sessions]
      summary: List the connections that the session's proxy has refused, the latest first
      description: >-
        A session keeps 100 hosts and ports, running or stopped. Refusals past 50 in 10 s are left
        out, as in the audit log.
      responses:
        "200":
          description: One entry for each host and port.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [refused]
                properties:
                  refused:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [host, port, reason, count, last_at]
                      properties:
                        host: {type: string, description: Empty for a malformed request.}
                        port: {type: integer}
                        reason: {type: string, description: What the client was last told.}
                        count: {type: integer, minimum: 1}
                        last_at: {$ref: "#/components/schemas/Time"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/ports:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listPorts
      tags: [previews]
      summary: List the ports on which a session's servers listen
      description: The kernels' ports and the proxy's are left out. This is not activity.
      responses:
        "200":
          description: In ascending order. A session that has stopped has none.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [ports]
                properties:
                  ports:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [port]
                      properties:
                        port: &port {type: integer, minimum: 1, maximum: 65535}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/ports/{port}/{path}:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: port, in: path, required: true, schema: *port}
      - name: path
        in: path
        required: true
        description: The server's own path, which may be empty. It and the query pass as they are.
        schema: {type: string}
    get:
      operationId: getPort
      tags: [previews]
      summary: Call a server in the jail, or open a WebSocket to it
      description: Any other method but `CONNECT` works too.
      responses: &portResponses
        "200": &portResponse
          description: >-
            The server's answer, whatever its status. The gateway's own errors have the header
            `Cellblock-Preview-Error`. A browser's navigation gets a 303 to a new link.
          content:
            "*/*": {}
        default: *portResponse
    post:
      operationId: postPort
      tags: [previews]
      summary: Call a server in the jail
      requestBody: &portRequest
        content:
          "*/*": {}
      responses: *portResponses
    put:
      operationId: putPort
      tags: [previews]
      summary: Call a server in the jail
      requestBody: *portRequest
      responses: *portResponses
    patch:
      operationId: patchPort
      tags: [previews]
      summary: Call a server in the jail
      requestBody: *portRequest
      responses: *portResponses
    delete:
      operationId: deletePort
      tags: [previews]
      summary: Call a server in the jail
      requestBody: *portRequest
      responses: *portResponses

  /v1/sessions/{id}/previews:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: createPreviewLink
      tags: [previews]
      summary: Make a link that opens one port for a time
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [port]
              properties:
                port: *port
                expires_s: {type: integer, minimum: 1, maximum: 604800, default: 3600}
                path:
                  type: string
                  pattern: ^/
                  default: /
                  description: The first page, with any query and fragment. Up to 4,096 bytes.
      responses:
        "201":
          description: The link. Nothing need be listening yet.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [url, port, expires_at]
                properties:
                  url: {type: string}
                  port: *port
                  expires_at: {type: string, format: date-time}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: revokePreviewLinks
      tags: [previews]
      summary: Revoke all of a session's links, and cut the connections that they opened
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/execute:
    post:
      operationId: executeOnce
      tags: [executions]
      summary: Run code in a session that lasts one call
      description: >-
        The session is deleted when the answer is complete or the client leaves. It is stopped
        instead, and kept, if the answer lists written files or there is an `Idempotency-Key`.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                kernel: {$ref: "#/components/schemas/KernelName"}
                timeout_s: {$ref: "#/components/schemas/Timeout"}
                inputs: {$ref: "#/components/schemas/Inputs"}
                table_rows: {$ref: "#/components/schemas/TableRows"}
                restore_on_failure: {$ref: "#/components/schemas/RestoreOnFailure"}
                parameters: {$ref: "#/components/schemas/SqlParameters"}
                result_variable: {$ref: "#/components/schemas/ResultVariable"}
                functions: {$ref: "#/components/schemas/Functions"}
                call_timeout_s: {$ref: "#/components/schemas/CallTimeout"}
                mode: {enum: [wait, stream], default: wait}
                files:
                  description: By path, what to write before the code runs.
                  type: object
                  maxProperties: 1000
                  additionalProperties:
                    type: [string, object]
                    additionalProperties: false
                    required: [base64]
                    properties:
                      base64: {type: string}
                keep_files:
                  description: >-
                    Whether files that the code wrote keep the session from deletion. By default
                    they do, unless there is a `workspace`.
                  type: boolean
                profile: {$ref: "#/components/schemas/ProfileName"}
                limits: {$ref: "#/components/schemas/Limits"}
                env: {$ref: "#/components/schemas/Env"}
                metadata: {$ref: "#/components/schemas/Metadata"}
                workspace: {$ref: "#/components/schemas/WorkspaceName"}
                network: {$ref: "#/components/schemas/Network"}
                secrets: {$ref: "#/components/schemas/Secrets"}
                packages: {$ref: "#/components/schemas/PackageWish"}
                image: {$ref: "#/components/schemas/ImageWish"}
      responses:
        "200":
          description: The finished execution, or its events. Failed code is a 200.
          content: &executionOrEvents
            application/json: &slowExecution
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Execution"
                  - $ref: "#/components/schemas/LateProblem"
            text/event-stream: &executionEvents
              schema: {type: string}
              x-events:
                progress: *progress
                accepted:
                  description: >-
                    Comes first on every connection, after any `progress` of a build that
                    `/v1/execute` waits for.
                  type: object
                  additionalProperties: false
                  required: [id, status]
                  properties:
                    id: {$ref: "#/components/schemas/Id"}
                    status: {$ref: "#/components/schemas/ExecutionStatus"}
                output: {$ref: "#/components/schemas/Output"}
                update_display: {$ref: "#/components/schemas/DisplayOutput"}
                clear_output: {type: object, additionalProperties: false}
                call: {$ref: "#/components/schemas/Call"}
                done: {$ref: "#/components/schemas/Execution"}
                problem: {$ref: "#/components/schemas/LateProblem"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/execute:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: execute
      tags: [executions]
      summary: Run code as a new cell at the end of the notebook
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                kernel: {$ref: "#/components/schemas/KernelName"}
                timeout_s: {$ref: "#/components/schemas/Timeout"}
                inputs: {$ref: "#/components/schemas/Inputs"}
                table_rows: {$ref: "#/components/schemas/TableRows"}
                restore_on_failure: {$ref: "#/components/schemas/RestoreOnFailure"}
                parameters: {$ref: "#/components/schemas/SqlParameters"}
                result_variable: {$ref: "#/components/schemas/ResultVariable"}
                functions: {$ref: "#/components/schemas/Functions"}
                call_timeout_s: {$ref: "#/components/schemas/CallTimeout"}
                inline_bytes: {$ref: "#/components/schemas/InlineBytes"}
                mode: {$ref: "#/components/schemas/Mode"}
      responses: &executeResponses
        "200":
          description: The finished execution, or its events. Failed code is a 200.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content: *executionOrEvents
        "202":
          description: For `detach`, the execution so far.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Execution"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listExecutions
      tags: [executions]
      summary: List executions, oldest first
      description: Those of Jupyter clients are among them. A page ends early once it has 16 MiB.
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/inlineBytes"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [executions, next]
                properties:
                  executions: {type: array, items: {$ref: "#/components/schemas/Execution"}}
                  next: {$ref: "#/components/schemas/Next"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/timeline:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: getTimeline
      tags: [executions]
      summary: List the latest executions in brief, newest first
      description: A watcher polls it, and reads those that are new or have changed.
      parameters:
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: The executions of every client.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [executions]
                properties:
                  executions:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [id, status, last_event, named_displays]
                      properties:
                        id: {$ref: "#/components/schemas/Id"}
                        status: {$ref: "#/components/schemas/ExecutionStatus"}
                        last_event: {type: integer, description: It rises with each output.}
                        named_displays:
                          description: >-
                            Whether it shows or updates a display that has an id. One such
                            execution may change the outputs of another.
                          type: boolean
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
    get:
      operationId: getExecution
      tags: [executions]
      summary: Get an execution, or wait for it
      parameters:
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/inlineBytes"
      responses:
        "200":
          description: The execution so far.
          content:
            application/json: *slowExecution
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/events:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
    get:
      operationId: followExecution
      tags: [executions]
      summary: Stream an execution, from its start or from a cursor
      parameters:
        - $ref: "#/components/parameters/lastEventId"
        - $ref: "#/components/parameters/afterEvent"
        - $ref: "#/components/parameters/inlineBytes"
        - name: calls
          in: query
          description: Whether the client answers calls of host functions, and so gets `call` events.
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: Events, up to `done` or `problem`.
          content:
            text/event-stream: *executionEvents
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/calls:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
    get:
      operationId: listCalls
      tags: [executions]
      summary: List the open calls of host functions, or wait for one
      parameters:
        - name: after
          in: query
          description: Only those with a higher id.
          schema: {type: integer, minimum: 0, default: 0}
        - name: wait_s
          in: query
          description: How long to wait for a call, or for the execution's end.
          schema: {type: number, minimum: 0, maximum: 2592000, default: 0}
      responses:
        "200":
          description: The calls, oldest first.
          content:
            application/json:
              schema:
                anyOf:
                  - type: object
                    additionalProperties: false
                    required: [calls, finished]
                    properties:
                      calls: {type: array, items: {$ref: "#/components/schemas/Call"}}
                      finished: {type: boolean}
                  - $ref: "#/components/schemas/LateProblem"
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/calls/{call}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
      - {name: call, in: path, required: true, schema: {type: integer, minimum: 1}}
    post:
      operationId: answerCall
      tags: [executions]
      summary: Answer a call of a host function
      description: 409 means that the call is no longer open.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              minProperties: 1
              maxProperties: 1
              properties:
                result: {description: Any JSON of up to 4 MiB.}
                error:
                  type: object
                  additionalProperties: false
                  required: [ename, evalue]
                  properties:
                    ename: {type: string, description: The name of the exception's class.}
                    evalue: {type: string}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/table:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
    get:
      operationId: getTable
      tags: [executions]
      summary: Fetch the whole of an execution's table from its kernel
      responses:
        "200":
          description: All its rows and columns. After a failure, the body is cut short.
          content:
            application/vnd.apache.arrow.stream: {}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/outputs/{index}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
      - {name: index, in: path, required: true, schema: {type: integer, minimum: 0}}
    get:
      operationId: getOutput
      tags: [executions]
      summary: Fetch one item of one output
      parameters:
        - name: type
          in: query
          description: Its media type. By default, the first image or else the largest item.
          schema: {type: string}
      responses:
        "200":
          description: Its bytes, decoded from base64. A stream or an error is `text/plain`.
          content:
            "*/*": {}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/executions/{execution}/cancel:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/execution"
    post:
      operationId: cancelExecution
      tags: [executions]
      summary: Abort an execution that is queued, or interrupt one that is running
      description: One that has finished is left as it is.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/notebook:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: exportNotebook
      tags: [notebooks]
      summary: Export the notebook
      responses:
        "200":
          description: An `.ipynb` file.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Notebook"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: importNotebook
      tags: [notebooks]
      summary: Replace the notebook with an `.ipynb` file of nbformat 3 or 4
      requestBody:
        required: true
        content:
          application/x-ipynb+json: {}
      responses:
        "200":
          description: The cells, with their ids.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [cells]
                properties:
                  cells: {type: array, items: {$ref: "#/components/schemas/Cell"}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/notebook/run:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: runNotebook
      tags: [notebooks]
      summary: Run all the code cells, a range, or a list, in order
      description: "`timeout_s` and `inputs` apply to each cell afresh."
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cells:
                  description: Rules out `from` and `to`.
                  type: array
                  items: {$ref: "#/components/schemas/CellId"}
                from: {$ref: "#/components/schemas/CellId"}
                to: {$ref: "#/components/schemas/CellId"}
                stop_on_error:
                  description: Whether a cell that fails aborts the rest.
                  type: boolean
                  default: true
                timeout_s: {$ref: "#/components/schemas/Timeout"}
                inputs: {$ref: "#/components/schemas/Inputs"}
                table_rows: {$ref: "#/components/schemas/TableRows"}
                restore_on_failure: {$ref: "#/components/schemas/RestoreOnFailure"}
                inline_bytes: {$ref: "#/components/schemas/InlineBytes"}
                mode: {enum: [wait, detach], default: wait}
      responses:
        "200":
          description: The finished executions.
          content:
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Run"
                  - $ref: "#/components/schemas/LateProblem"
        "202":
          description: For `detach`, the executions so far.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Run"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/cells:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listCells
      tags: [notebooks]
      summary: List cells, in order
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [cells, next]
                properties:
                  cells: {type: array, items: {$ref: "#/components/schemas/Cell"}}
                  next: {$ref: "#/components/schemas/Next"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: addCell
      tags: [notebooks]
      summary: Add a cell, by default a code cell at the end
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [source]
              properties:
                id: {$ref: "#/components/schemas/CellId"}
                cell_type: {$ref: "#/components/schemas/CellType"}
                source: {$ref: "#/components/schemas/Lines"}
                metadata: {type: object}
                attachments: {$ref: "#/components/schemas/Attachments"}
                index: {$ref: "#/components/schemas/CellIndex"}
                after: {$ref: "#/components/schemas/CellId"}
      responses:
        "201": {$ref: "#/components/responses/Cell"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/cells/{cell}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/cell"
    get:
      operationId: getCell
      tags: [notebooks]
      summary: Get a cell
      responses:
        "200": {$ref: "#/components/responses/Cell"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: changeCell
      tags: [notebooks]
      summary: Edit or move a cell
      description: "`metadata` and `attachments` replace the old ones. Here `null` empties them."
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                cell_type: {$ref: "#/components/schemas/CellType"}
                source: {$ref: "#/components/schemas/Lines"}
                metadata: {type: [object, "null"]}
                attachments: {anyOf: [$ref: "#/components/schemas/Attachments", type: "null"]}
                index: {$ref: "#/components/schemas/CellIndex"}
                after: {$ref: "#/components/schemas/CellId"}
      responses:
        "200": {$ref: "#/components/responses/Cell"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteCell
      tags: [notebooks]
      summary: Delete a cell; its executions stay
      responses:
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/cells/{cell}/run:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/cell"
    post:
      operationId: runCell
      tags: [notebooks]
      summary: Run one code cell
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                kernel: {$ref: "#/components/schemas/KernelName"}
                timeout_s: {$ref: "#/components/schemas/Timeout"}
                inputs: {$ref: "#/components/schemas/Inputs"}
                table_rows: {$ref: "#/components/schemas/TableRows"}
                restore_on_failure: {$ref: "#/components/schemas/RestoreOnFailure"}
                parameters: {$ref: "#/components/schemas/SqlParameters"}
                result_variable: {$ref: "#/components/schemas/ResultVariable"}
                functions: {$ref: "#/components/schemas/Functions"}
                call_timeout_s: {$ref: "#/components/schemas/CallTimeout"}
                inline_bytes: {$ref: "#/components/schemas/InlineBytes"}
                mode: {$ref: "#/components/schemas/Mode"}
      responses: *executeResponses

  /v1/profiles:
    get:
      operationId: listProfiles
      tags: [sessions]
      summary: List what the token may ask for
      responses:
        "200":
          description: The profiles that it may use, and its own caps over all its sessions.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [profiles, default, max_sessions, max_memory_mb]
                properties:
                  profiles: {type: array, items: {$ref: "#/components/schemas/Profile"}}
                  default: {$ref: "#/components/schemas/ProfileName"}
                  max_sessions: {type: [integer, "null"]}
                  max_memory_mb: {type: [integer, "null"]}
        default: {$ref: "#/components/responses/Problem"}

  /v1/kernels:
    get:
      operationId: listKernels
      tags: [languages]
      summary: List what `kernel` may name
      parameters:
        - {name: profile, in: query, schema: {$ref: "#/components/schemas/ProfileName"}}
        - {name: image, in: query, schema: {$ref: "#/components/schemas/ImageWish"}}
      responses:
        "200":
          description: >-
            The profile's or the image's kernelspecs, and `sql`. They come as events only if an
            image must be pulled first, and `Accept` starts with that type.
          content:
            application/json:
              schema: &kernelListing
                type: object
                additionalProperties: false
                required: [kernels, default]
                properties:
                  kernels: {type: array, items: {$ref: "#/components/schemas/KernelSpec"}}
                  default: {type: string}
            text/event-stream:
              schema: {type: string}
              x-events:
                progress: *progress
                kernels: *kernelListing
                error: {$ref: "#/components/schemas/Problem"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/variables:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listVariables
      tags: [languages]
      summary: List a Python or R kernel's variables
      parameters:
        - {name: kernel, in: query, schema: {$ref: "#/components/schemas/KernelName"}}
      responses:
        "200":
          description: The first 1,000 by name.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [variables, truncated]
                properties:
                  variables: {type: array, items: {$ref: "#/components/schemas/Variable"}}
                  truncated: {type: boolean}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/complete:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: complete
      tags: [languages]
      summary: Complete code at a cursor
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                cursor_pos: {$ref: "#/components/schemas/Position"}
                kernel: {$ref: "#/components/schemas/KernelName"}
      responses:
        "200":
          description: What may replace the code between the two positions.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [matches, cursor_start, cursor_end]
                properties:
                  matches: {type: array, items: {type: string}}
                  cursor_start: {$ref: "#/components/schemas/Position"}
                  cursor_end: {$ref: "#/components/schemas/Position"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/inspect:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: inspect
      tags: [languages]
      summary: Describe the name at a cursor
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [code]
              properties:
                code: {type: string}
                cursor_pos: {$ref: "#/components/schemas/Position"}
                detail_level: {type: integer, minimum: 0, maximum: 1, default: 0}
                kernel: {$ref: "#/components/schemas/KernelName"}
      responses:
        "200":
          description: The kernel's answer.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [found, text, data]
                properties:
                  found: {type: boolean}
                  text: {type: string, description: Its plain text without colours.}
                  data: {type: object, description: Its items by media type.}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/changes:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listChanges
      tags: [files]
      summary: List or show what the session has changed in its `cow` mounts
      parameters:
        - {name: format, in: query, schema: {enum: [json, diff], default: json}}
        - name: path
          in: query
          description: Only this file or directory.
          schema: {type: string}
      responses:
        "200":
          description: The changes, or a patch that `git apply` takes in the mounted folder.
          content:
            application/json:
              schema: &changes
                type: object
                additionalProperties: false
                required: [changes]
                properties:
                  changes:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [path, kind]
                      properties:
                        path: {type: string, description: In the jail.}
                        kind: {enum: [added, modified, deleted]}
            text/x-diff: {}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/changes/apply:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: applyChanges
      tags: [files]
      summary: Write those changes to the host, all or none
      description: It needs an admin's token. A file that has changed on the host gives 409.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                paths:
                  description: Only these files and directories. Each must have a change.
                  type: array
                  maxItems: 1000
                  items: {type: string}
      responses:
        "200":
          description: What was applied.
          content:
            application/json:
              schema: *changes
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/mounts:
    parameters:
      - $ref: "#/components/parameters/id"
    get:
      operationId: listMounts
      tags: [files]
      summary: List what the session sees of the host
      responses:
        "200":
          description: Its mounts, by their paths in the jail.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [mounts]
                properties:
                  working_directory:
                    description: Where its kernels start, if its `KERNEL_WORKING_DIR` leads anywhere.
                    type: string
                  mounts:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [path, access]
                      properties:
                        path: {type: string}
                        access: {enum: [ro, rw, cow]}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/files/{path}:
    parameters:
      - $ref: "#/components/parameters/id"
      - $ref: "#/components/parameters/path"
    get:
      operationId: getFile
      tags: [files]
      summary: Download a file, list a directory, or describe either
      parameters: &getFileParameters
        - $ref: "#/components/parameters/absolute"
        - name: stat
          in: query
          description: Asks for the entry instead of the content.
          schema: {type: boolean, default: false}
        - name: follow
          in: query
          description: With `stat`, describes what a link leads to.
          schema: {type: boolean, default: false}
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 5000, default: 1000}
        - $ref: "#/components/parameters/after"
        - {name: Range, in: header, description: One range of bytes., schema: {type: string}}
        - {name: If-Range, in: header, description: An earlier ETag., schema: {type: string}}
      responses: &getFileResponses
        "200":
          description: A file's bytes, with an `ETag`; a page of a directory; or an entry.
          content:
            application/octet-stream: {}
            application/json:
              schema:
                anyOf:
                  - $ref: "#/components/schemas/Listing"
                  - $ref: "#/components/schemas/FileEntry"
        "206":
          description: The range.
          headers:
            Content-Range: {required: true, schema: {type: string}}
            ETag: {required: true, schema: {type: string}}
          content:
            application/octet-stream: {}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "416": {$ref: "#/components/responses/InvalidRange"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putFile
      parameters:
        - $ref: "#/components/parameters/absolute"
        - &modeParameter {name: mode, in: query, schema: {$ref: "#/components/schemas/FileMode"}}
      tags: [files]
      summary: Upload a file, whole or not at all, and make its parents
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses: &writeFileResponses
        "200": {$ref: "#/components/responses/FileEntry"}
        "201": {$ref: "#/components/responses/FileEntry"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: changeFile
      parameters: [{$ref: "#/components/parameters/absolute"}]
      tags: [files]
      summary: Move an entry, change its mode, or make a directory or a link
      requestBody: {$ref: "#/components/requestBodies/FileAction"}
      responses: *writeFileResponses
    delete:
      operationId: deleteFile
      tags: [files]
      summary: Delete a file or a directory
      parameters: &deleteFileParameters
        - $ref: "#/components/parameters/absolute"
        - {name: recursive, in: query, schema: {type: boolean, default: false}}
      responses: &deleteFileResponses
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/edit:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: editFile
      tags: [files]
      summary: Replace an exact piece of a text file
      description: 409 means that `old` is absent or ambiguous, or that the file is not suitable text.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [path, old, new]
              properties:
                path: {type: string}
                old: {type: string, minLength: 1}
                new: {type: string}
                all: {type: boolean, default: false, description: Replace every occurrence.}
      responses:
        "200":
          description: The file has been replaced.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [path, replacements, line]
                properties:
                  path: {type: string}
                  replacements: {type: integer, minimum: 1}
                  line: {type: integer, minimum: 1, description: That of the first.}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/search:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: searchFiles
      tags: [files]
      summary: Find lines in text files
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pattern]
              properties:
                pattern: {type: string, description: A regular expression of Python's.}
                path: {type: string, description: A directory or a file. By default the home and the mounts.}
                glob: {type: string, description: "Only such files, as `*.{c,h}` or `src/**/*.py`."}
                literal: {type: boolean, default: false, description: The pattern is plain text.}
                ignore_case: {type: boolean, default: false}
                max_matches: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200":
          description: The lines that match, in the order of their files' names.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [matches, truncated]
                properties:
                  matches:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [path, line, text]
                      properties:
                        path: {type: string}
                        line: {type: integer}
                        text: {type: string, description: Up to 300 characters around the match.}
                  truncated: {type: boolean, description: Whether a limit ended the search.}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/downloads:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: createFileLink
      tags: [files]
      summary: Make a link by which anyone can download one file for a time
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [path]
              properties:
                path: {type: string}
                expires_s: {type: integer, minimum: 1, maximum: 604800, default: 3600}
      responses:
        "201":
          description: The link.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [url, expires_at]
                properties:
                  url: {type: string}
                  expires_at: {type: string, format: date-time}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/downloads/{path}:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: path, in: path, required: true, schema: {type: string}}
    get:
      operationId: followFileLink
      tags: [files]
      summary: Download a file by its link
      security: []
      parameters:
        - {name: grant, in: query, required: true, schema: {type: string}}
      responses:
        "200": &linkedFile
          description: The file, or the range that was asked for.
          content:
            application/octet-stream: {}
        "206": *linkedFile
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "416": {$ref: "#/components/responses/InvalidRange"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/workspaces:
    get:
      operationId: listWorkspaces
      tags: [files]
      summary: List the caller's named workspaces
      parameters:
        - name: limit
          in: query
          schema: {type: integer, minimum: 1, maximum: 5000, default: 1000}
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [workspaces, next]
                properties:
                  workspaces: {type: array, items: {$ref: "#/components/schemas/Workspace"}}
                  next: {$ref: "#/components/schemas/Next"}
                  silent_nodes: {$ref: "#/components/schemas/SilentNodes"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/workspaces/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
    get:
      operationId: getWorkspace
      tags: [files]
      summary: Describe a named workspace
      responses:
        "200": {$ref: "#/components/responses/Workspace"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: createWorkspace
      tags: [files]
      summary: Make a named workspace, unless it is there
      responses:
        "200": {$ref: "#/components/responses/Workspace"}
        "201": {$ref: "#/components/responses/Workspace"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/OverQuota"}
        "507": {$ref: "#/components/responses/DiskFull"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteWorkspace
      tags: [files]
      summary: Delete a named workspace that no running session uses
      responses: *deleteFileResponses

  /v1/workspaces/{name}/files/{path}:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/path"
    get:
      operationId: getWorkspaceFile
      tags: [files]
      summary: Download a file, list a directory, or describe either
      parameters: *getFileParameters
      responses: *getFileResponses
    put:
      operationId: putWorkspaceFile
      parameters: [*modeParameter]
      tags: [files]
      summary: Upload a file, whole or not at all, and make its parents
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses: *writeFileResponses
    post:
      operationId: changeWorkspaceFile
      tags: [files]
      summary: Move an entry, change its mode, or make a directory or a link
      requestBody: {$ref: "#/components/requestBodies/FileAction"}
      responses: *writeFileResponses
    delete:
      operationId: deleteWorkspaceFile
      tags: [files]
      summary: Delete a file or a directory
      parameters: *deleteFileParameters
      responses: *deleteFileResponses

  /v1/sessions/{id}/commands:
    parameters:
      - $ref: "#/components/parameters/id"
    post:
      operationId: startCommand
      tags: [commands]
      summary: Run a program in the session's jail
      description: It needs `command` or `argv`, unless it has a terminal.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                command: {type: string, description: Text for `/bin/bash -c`.}
                argv: {type: array, minItems: 1, items: {type: string}}
                cwd: {type: string, default: /home/user}
                env: {$ref: "#/components/schemas/Env"}
                stdin: {type: string}
                open_stdin: {type: boolean, default: false}
                timeout_s: {$ref: "#/components/schemas/Timeout"}
                terminal:
                  description: Gives it a terminal, and makes `detach` the default mode.
                  type: object
                  additionalProperties: false
                  properties:
                    rows: {type: integer, minimum: 1, maximum: 65535, default: 24}
                    columns: {type: integer, minimum: 1, maximum: 65535, default: 80}
                mode: {$ref: "#/components/schemas/Mode"}
      responses:
        "200":
          description: The command once it has ended, or its events. A non-zero code is a 200.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json: &command
              schema: {$ref: "#/components/schemas/Command"}
            text/event-stream: &commandEvents
              schema: {type: string}
              x-events:
                accepted: {$ref: "#/components/schemas/CommandSummary"}
                stdout: {$ref: "#/components/schemas/CommandText"}
                stderr: {$ref: "#/components/schemas/CommandText"}
                gap:
                  description: This much is no longer kept.
                  type: object
                  additionalProperties: false
                  required: [stream, bytes]
                  properties:
                    stream: {enum: [stdout, stderr]}
                    bytes: {type: integer, minimum: 1}
                done: {$ref: "#/components/schemas/CommandSummary"}
        "202":
          description: For `detach`, the command so far.
          headers:
            Location: {$ref: "#/components/headers/Location"}
          content:
            application/json: *command
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: listCommands
      tags: [commands]
      summary: List commands, oldest first, without their output
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/after"
      responses:
        "200":
          description: A page.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [commands, next]
                properties:
                  commands: {type: array, items: {$ref: "#/components/schemas/CommandSummary"}}
                  next: {$ref: "#/components/schemas/Next"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/commands/{command}:
    parameters: &commandParameters
      - $ref: "#/components/parameters/id"
      - {name: command, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    get:
      operationId: getCommand
      tags: [commands]
      summary: Get a command, or wait for it
      parameters:
        - $ref: "#/components/parameters/wait"
      responses:
        "200":
          description: The command so far.
          content:
            application/json: *command
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteCommand
      tags: [commands]
      summary: Kill and forget a command
      responses: &commandDone
        "204": {$ref: "#/components/responses/Done"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/commands/{command}/events:
    parameters: *commandParameters
    get:
      operationId: followCommand
      tags: [commands]
      summary: Stream a command's output, from its start or from a cursor
      parameters:
        - name: base64
          in: query
          description: Asks for the exact bytes, as `base64` in place of `text`.
          schema: {type: boolean, default: false}
        - $ref: "#/components/parameters/lastEventId"
        - $ref: "#/components/parameters/afterEvent"
      responses:
        "200":
          description: Events, up to `done`.
          content:
            text/event-stream: *commandEvents
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sessions/{id}/commands/{command}/stdin:
    parameters: *commandParameters
    post:
      operationId: writeToCommand
      tags: [commands]
      summary: Pass bytes to a command's input
      parameters:
        - name: close
          in: query
          description: Ends the input afterwards.
          schema: {type: boolean, default: false}
      requestBody: {$ref: "#/components/requestBodies/Bytes"}
      responses: *commandDone

  /v1/sessions/{id}/commands/{command}/signal:
    parameters: *commandParameters
    post:
      operationId: signalCommand
      tags: [commands]
      summary: Send a signal to a command's process group
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [signal]
              properties:
                signal: {type: [string, integer], examples: [SIGTERM, 9]}
      responses: *commandDone

  /v1/sessions/{id}/commands/{command}/resize:
    parameters: *commandParameters
    post:
      operationId: resizeTerminal
      tags: [commands]
      summary: Set the size of a command's terminal
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [rows, columns]
              properties:
                rows: {type: integer, minimum: 1, maximum: 65535}
                columns: {type: integer, minimum: 1, maximum: 65535}
      responses: *commandDone

  /v1/sessions/{id}/commands/{command}/terminal:
    parameters: *commandParameters
    get:
      operationId: attachTerminal
      tags: [commands]
      summary: Join a command's terminal
      responses:
        "101":
          description: A WebSocket that carries the terminal's bytes both ways.
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/sign-in:
    get:
      operationId: getCaller
      tags: [operations]
      summary: Say who is calling
      responses:
        "200":
          description: The caller's token.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [name, admin, anonymous]
                properties:
                  name: {type: string}
                  admin: {type: boolean}
                  anonymous: {type: boolean, description: Whether the gateway asks for no token.}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: signIn
      tags: [operations]
      summary: Trade a token, or the code of the printed link, for a browser's cookie and key
      externalDocs: {url: console.md}
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                token: {type: string}
                code: {type: string}
      responses:
        "200":
          description: For 14 days the two together stand for the token.
          headers:
            Set-Cookie: {required: true, schema: {type: string}}
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [key]
                properties:
                  key:
                    description: Send it as `Cellblock-Console-Key`, or as `?console_key=`.
                    type: string
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: signOut
      tags: [operations]
      summary: End the sign-in that the request presents, and have the browser drop its cookie
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tokens:
    get:
      operationId: listTokens
      tags: [operations]
      summary: List the tokens that are in force
      description: This and every route below it take an admin's token.
      responses:
        "200":
          description: The gateway's own comes first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [tokens]
                properties:
                  tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createToken
      tags: [operations]
      summary: Make a token
      description: The caller may have no profiles or caps of its own. A name that is in force gives 409.
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name]
              properties:
                name: {type: string, pattern: "^[A-Za-z0-9_-][A-Za-z0-9._-]{0,63}$"}
                admin: {type: [boolean, "null"], default: false}
                metrics_only: {type: [boolean, "null"], default: false}
                profiles: {type: [array, "null"], minItems: 1, items: {$ref: "#/components/schemas/ProfileName"}}
                max_sessions: {type: [integer, "null"], minimum: 1}
                max_memory_mb: {type: [integer, "null"], minimum: 1}
      responses:
        "201":
          description: The token, with its secret in `token`, which is never shown again.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/tokens/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      operationId: getToken
      tags: [operations]
      summary: Describe a token
      responses:
        "200":
          description: The token, without its secret.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Token"}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: revokeToken
      tags: [operations]
      summary: Revoke a token, and close its connections
      description: One from the config gives 409.
      responses:
        "204": {description: It is revoked. Its sessions and files stay.}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/nodes:
    get:
      operationId: listNodes
      tags: [operations]
      summary: List the nodes, as the one that answers sees them
      responses:
        "200":
          description: That node comes first. A gateway in no cluster lists itself.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [nodes]
                properties:
                  nodes:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, tag, address, listed, answers, has_room, draining, sessions, max_sessions, trouble]
                      properties:
                        name: {type: [string, "null"]}
                        tag: {type: [string, "null"], description: What its ids start with.}
                        address: {type: [string, "null"]}
                        listed: {type: boolean, description: Whether the source of peers has it.}
                        answers: {type: boolean}
                        has_room: {type: boolean}
                        draining: {type: boolean}
                        sessions: {type: [integer, "null"]}
                        max_sessions: {type: [integer, "null"]}
                        trouble: {type: [string, "null"], description: Why it does not answer.}
        default: {$ref: "#/components/responses/Problem"}

  /v1/health:
    get:
      operationId: checkHealth
      tags: [operations]
      summary: Start a jail, and report what protects it
      description: As `cellblock doctor`. It takes a session for a moment, so a node that is full or draining gives 503.
      parameters:
        - &node {name: node, in: query, description: "A node's name. The default is the one that is reached.", schema: {type: string}}
        - {name: profile, in: query, schema: {$ref: "#/components/schemas/ProfileName"}}
      responses:
        "200":
          description: The report, whatever it found.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [ok, profile, checked_at, findings, advice]
                properties:
                  ok: {type: boolean, description: A limit that is only soft leaves it true.}
                  profile: {$ref: "#/components/schemas/ProfileName"}
                  checked_at: {type: string, format: date-time}
                  findings:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [name, "on", detail]
                      properties:
                        name: {type: string}
                        "on": {type: boolean}
                        detail: {type: string}
                  advice: {type: array, items: {type: string, description: Preformatted lines.}}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/pools:
    get:
      operationId: listPools
      tags: [operations]
      parameters: [*node]
      summary: List the stocks of spare kernels and jails
      responses:
        "200":
          description: The one that was used last comes first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [pools]
                properties:
                  pools:
                    type: array
                    items:
                      type: object
                      additionalProperties: false
                      required: [profile, kernel, limits, size, ready, starting]
                      properties:
                        profile: {$ref: "#/components/schemas/ProfileName"}
                        kernel: {type: [string, "null"], description: Null for ready jails.}
                        limits: {$ref: "#/components/schemas/Limits"}
                        size: {type: integer, description: How many it keeps.}
                        ready: {type: integer}
                        starting: {type: integer}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}

  /v1/drain:
    get:
      operationId: getDrain
      tags: [operations]
      parameters: [*node]
      summary: Say whether the gateway is draining
      responses: &drainResponses
        "200":
          description: The present state.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [draining, exit, sessions]
                properties:
                  draining: {type: boolean}
                  exit: {type: boolean}
                  sessions: {type: integer, description: How many are still running.}
                  move:
                    type: object
                    description: Present once sessions are being handed to other nodes.
                    additionalProperties: false
                    required: [moved, left, finished, trouble]
                    properties:
                      moved: {type: integer, description: "Sessions, snapshots and named workspaces. A workspace counts as one with its sessions."}
                      left: {type: integer}
                      finished: {type: boolean, description: Whatever is left has been tried and has failed. It is tried again.}
                      trouble: {type: [string, "null"], description: Why the latest failure failed.}
        "404": {$ref: "#/components/responses/NotFound"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: beginDrain
      tags: [operations]
      parameters: [*node]
      summary: Start no more sessions, and go on serving those that run
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                move: {type: boolean, default: false, description: "Hand everything to the other nodes of the cluster."}
                wait_s: {type: number, minimum: 0, maximum: 604800, default: 300, description: "With `move`, how long running work may go on."}
                exit:
                  description: Whether the gateway exits once its last session has ended.
                  type: [boolean, "null"]
                  default: false
      responses: *drainResponses
    delete:
      operationId: endDrain
      tags: [operations]
      parameters: [*node]
      summary: Take sessions again
      responses: *drainResponses

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "`Authorization: token TOKEN` works too."}
    query: {type: apiKey, in: query, name: token, description: For clients that cannot set headers.}

  parameters:
    id: {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    execution:
      {name: execution, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    cell: {name: cell, in: path, required: true, schema: {$ref: "#/components/schemas/CellId"}}
    name:
      {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/WorkspaceName"}}
    path:
      name: path
      in: path
      required: true
      description: >-
        The rest of the URL's path. Percent-encode each name, but not the slashes between them. It
        is empty for the top of the workspace. In a mount, it may be absolute.
      schema: {type: string}
    absolute:
      name: absolute
      in: query
      description: >-
        For a session, says that the path starts from the jail's root, all of which is in reach
        while it runs.
      schema: {type: boolean, default: false}
    limit:
      {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    after:
      {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
    wait:
      name: wait_s
      in: query
      description: How long to wait for its end before answering with what there is.
      schema: {type: number, minimum: 0, maximum: 2592000, default: 0}
    inlineBytes:
      {name: inline_bytes, in: query, schema: {$ref: "#/components/schemas/InlineBytes"}}
    lastEventId:
      name: Last-Event-ID
      in: header
      description: The id of the last event received.
      schema: {type: string}
    afterEvent:
      {name: after, in: query, description: In place of `Last-Event-ID`., schema: {type: string}}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: A retry with the same key gets the first request's result, and runs nothing.
      schema: {type: string, minLength: 1, maxLength: 255}

  headers:
    Location: {description: The path of what was made., required: true, schema: {type: string}}

  requestBodies:
    OneKernelOrAll:
      description: Without `kernel`, all the session's kernels.
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              kernel: {$ref: "#/components/schemas/KernelName"}
    Bytes:
      content:
        application/octet-stream: {}
    FileAction:
      required: true
      content:
        application/json:
          schema:
            anyOf:
              - type: object
                additionalProperties: false
                required: [action]
                properties:
                  action: {const: mkdir}
              - type: object
                additionalProperties: false
                required: [action, to]
                properties:
                  action: {const: move}
                  to: {type: string, description: A path from the top of the workspace.}
                  overwrite: {type: boolean, default: false}
              - type: object
                additionalProperties: false
                required: [action, mode]
                properties:
                  action: {const: chmod}
                  mode: {$ref: "#/components/schemas/FileMode"}
              - type: object
                additionalProperties: false
                required: [action]
                properties:
                  action: {const: link}
                  target: {type: string}
                  url_target: {type: string, description: In place of `target`; percent-encoded.}
                  overwrite: {type: boolean, default: false}

  responses:
    Done:
      description: Done.
    Session:
      description: The session.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Session"}
    Snapshot:
      description: The snapshot.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Snapshot"}
    NewSession:
      description: The new session.
      headers:
        Location: {$ref: "#/components/headers/Location"}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Session"}
    Cell:
      description: The cell.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Cell"}
    FileEntry:
      description: The entry. The status is 201 if an upload, `mkdir` or `link` made a new one.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/FileEntry"}
    Workspace:
      description: The workspace. The status is 201 if it is new.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Workspace"}
    NotFound:
      description: What the URL names is not there, or is another owner's.
      content:
        application/json:
          schema:
            allOf: [$ref: "#/components/schemas/Problem", properties: {reason: {const: not_found}}]
    Conflict:
      description: >-
        The state of things forbids it: the session has stopped, a name is taken, or the
        `Idempotency-Key` came with a different request.
      content:
        application/json:
          schema:
            allOf: [$ref: "#/components/schemas/Problem", properties: {reason: {const: conflict}}]
    InvalidRange:
      description: The range starts past the end of the file.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - properties: {reason: {const: invalid_range}}
    OverQuota:
      description: The token has as much as it may.
      headers:
        Retry-After: {required: true, schema: {type: integer}}
      content:
        application/json:
          schema:
            allOf: [$ref: "#/components/schemas/Problem", properties: {reason: {const: over_quota}}]
    DiskFull:
      description: There is no room within `disk_mb`, or on the disk.
      content:
        application/json:
          schema:
            allOf: [$ref: "#/components/schemas/Problem", properties: {reason: {const: disk_full}}]
    Problem:
      description: An error that any route may give.
      headers:
        Retry-After: {description: "Comes with a 503, unless the request may have taken effect.", schema: {type: integer}}
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - properties:
                  reason:
                    enum:
                      - invalid_request # 400
                      - invalid_url # 400
                      - malformed_request # 400
                      - tls_required # 400
                      - invalid_upgrade # 400, 426
                      - unauthorized # 401
                      - forbidden # 403
                      - bad_host # 403
                      - bad_origin # 403
                      - request_timeout # 408
                      - too_large # 413
                      - url_too_long # 414
                      - unsupported_expectation # 417
                      - headers_too_large # 431
                      - internal_error # 500
                      - start_failed # 500
                      - not_supported # 501
                      - unsupported_encoding # 501
                      - unsupported_method # 501
                      - unavailable # 503
                      - node_unavailable # 503
                      - too_many_connections # 503
                      - unsupported_version # 505

  schemas:
    Token:
      type: object
      additionalProperties: false
      required: [name, source, admin, metrics_only, profiles, max_sessions, max_memory_mb, created_at, created_by]
      properties:
        name: {type: string}
        source: {enum: [config, api]}
        admin: {type: boolean}
        metrics_only: {type: boolean}
        profiles: {type: [array, "null"], items: {type: string}, description: Null for all.}
        max_sessions: {type: [integer, "null"]}
        max_memory_mb: {type: [integer, "null"]}
        created_at: {type: [string, "null"], format: date-time}
        created_by: {type: [string, "null"]}
        token: {type: string, description: Only in the answer that makes it.}

    Problem:
      type: object
      additionalProperties: false
      required: [message, reason]
      properties:
        message: {type: string, minLength: 1, description: For people. Its wording may change.}
        reason: {type: string, pattern: "^[a-z_]+$", description: A stable word.}
    LateProblem:
      description: An error that arose after keep-alives or events had fixed the status at 200.
      allOf:
        - $ref: "#/components/schemas/Problem"
        - properties:
            reason:
              enum:
                - not_found
                - too_large
                - internal_error
                - unavailable
                - node_unavailable
                # These can follow the build that `/v1/execute` waits for.
                - invalid_request
                - forbidden
                - conflict
                - over_quota
                - start_failed
                - not_supported
                - disk_full
    Id:
      type: string
      pattern: "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
    Time:
      type: string
      format: date-time
    SilentNodes:
      description: Only in a cluster. The nodes that did not answer, whose items are missing.
      type: array
      items: {type: string}
    Next:
      description: Pass it as `after` for the next page. It is null on the last.
      type: [string, "null"]
    Mode:
      description: "How to answer. `Accept: text/event-stream` makes `stream` the default."
      enum: [wait, stream, detach]
      default: wait
    Timeout:
      description: Seconds, up to the profile's ceiling. By default, the session's `timeout_s`.
      type: number
      minimum: 0.001
      maximum: 2592000
    Env:
      description: >-
        Variables. In a session's, `KERNEL_WORKING_DIR` is where its kernels start, if that
        directory lies in a mount.
      type: object
      additionalProperties: {type: string}

    KernelName:
      description: A kernelspec's name, a language, or `sql`.
      type: string
    ProfileName:
      type: string
    Metadata:
      description: The client's own notes on the session.
      type: object
    Secrets:
      type: object
      description: Values that the proxy adds to requests, by the names of their variables. See secrets.md.
      maxProperties: 32
      additionalProperties:
        type: object
        required: [value, hosts]
        additionalProperties: false
        properties:
          value: {type: string, minLength: 1, maxLength: 8192, writeOnly: true}
          hosts: {type: array, items: {type: string}, minItems: 1, maxItems: 16}
          header: {type: string, description: "The proxy sets this header to the value, and there is no variable."}
          mask: {type: boolean, default: true, description: Whether to hide the value in those hosts' responses.}
    Network:
      type: object
      additionalProperties: false
      required: [allow]
      properties:
        allow: {type: array, items: {type: string}, examples: [[example.com, "*.example.org:443"]]}
    Profile:
      type: object
      additionalProperties: false
      required: [name, limits, ceilings, network, packages, images, gpus, kernels, fork, isolation]
      properties:
        isolation: {enum: [jail, vm]}
        name: {$ref: "#/components/schemas/ProfileName"}
        limits: {$ref: "#/components/schemas/Limits"}
        ceilings: {$ref: "#/components/schemas/Limits"}
        network:
          type: object
          additionalProperties: false
          properties:
            allow: {type: array, items: {type: string}, description: What a session gets unasked.}
            may_allow: {type: array, items: {type: string}}
        packages:
          type: object
          additionalProperties: false
          properties:
            may_ask: {type: boolean}
        images:
          description: Images in the host's files are not named.
          type: object
          additionalProperties: false
          properties:
            default: {type: [string, "null"]}
            may_ask: {type: array, items: {type: string}, description: Patterns.}
            may_ask_for_files: {type: boolean}
        gpus:
          type: object
          additionalProperties: false
          properties:
            count: {type: integer, description: For each session.}
            shared: {type: boolean}
        kernels:
          description: Kernelspecs' names. Null if its image decides, which `/v1/kernels` pulls.
          type: [array, "null"]
          items: {type: string}
        fork: {type: boolean}
    Limits:
      description: A request may set any of them up to the profile's ceilings. A reply has all.
      type: object
      additionalProperties: false
      properties:
        memory_mb: {type: integer, minimum: 16}
        cpus: {type: number, minimum: 0.01}
        pids: {type: integer, minimum: 8}
        disk_mb: {type: integer, minimum: 1}
        timeout_s: {type: number, minimum: 0.001}
        output_bytes: {type: integer, minimum: 1}
        message_bytes: {type: integer, minimum: 65536}
        idle_s: {type: number, minimum: 0.1}
    Session:
      description: "`kernel_id`, `usage`, `enforcement` and `network` are null once it has stopped."
      type: object
      additionalProperties: false
      required:
        [id, state, kernel, kernel_id, kernels, profile, owner, workspace, limits, usage,
         enforcement, network, metadata, created_at, last_activity_at, stop_reason, forked_from,
         saved]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        state: {enum: [starting, idle, busy, paused, dead, stopped]}
        kernel: {type: [string, "null"], description: What runs code that names no kernel.}
        kernel_id: {type: [string, "null"], description: The first kernel's id in the Jupyter API.}
        kernels: {type: array, items: {$ref: "#/components/schemas/Kernel"}}
        profile: {$ref: "#/components/schemas/ProfileName"}
        owner: {type: string, description: The name of the token that made it.}
        workspace: {type: [string, "null"], description: Null for a workspace of its own.}
        limits:
          allOf:
            - $ref: "#/components/schemas/Limits"
            - required:
                [memory_mb, cpus, pids, disk_mb, timeout_s, output_bytes, message_bytes, idle_s]
        usage:
          type: [object, "null"]
          additionalProperties: false
          required: [cpu_s, memory_mb, disk_mb, pids]
          properties:
            cpu_s: {type: number, minimum: 0}
            memory_mb: {type: integer, minimum: 0}
            disk_mb: {type: integer, minimum: 0}
            pids: {type: integer, minimum: 0}
        last_disk_mb:
          description: Once it has stopped, the last `usage.disk_mb` that was measured, if any.
          type: [integer, "null"]
        enforcement:
          type: [object, "null"]
          additionalProperties: false
          required: [memory_mb, cpus, pids, disk_mb]
          properties:
            memory_mb: &firmness {enum: [hard, soft, none]}
            cpus: *firmness
            pids: *firmness
            disk_mb: *firmness
        network: {anyOf: [$ref: "#/components/schemas/Network", type: "null"]}
        metadata: {$ref: "#/components/schemas/Metadata"}
        created_at: {$ref: "#/components/schemas/Time"}
        last_activity_at: {$ref: "#/components/schemas/Time"}
        stop_reason: {type: [string, "null"]}
        secrets:
          type: object
          description: Its own and, while it runs, its profile's. They have no values.
          additionalProperties:
            type: object
            required: [hosts]
            additionalProperties: false
            properties:
              hosts: {type: array, items: {type: string}}
              header: {type: [string, "null"]}
              mask: {type: [boolean, "null"]}
        isolation: {enum: [jail, vm], description: "What its code runs in, or last ran in."}
        gpus: {type: array, items: {type: string}, description: The CDI names of the GPUs that it has now.}
        forked_from: {type: [string, "null"], description: The id of its parent.}
        saved:
          description: Null unless it has stopped and its variables were saved.
          type: [object, "null"]
          additionalProperties: false
          required: [bytes, not_carried]
          properties:
            bytes: {type: integer, minimum: 0}
            not_carried: {$ref: "#/components/schemas/NotCarried"}
        image:
          description: The image that it runs in, or null.
          type: [object, "null"]
          additionalProperties: false
          required: [source, digest]
          properties:
            source: {type: string, description: The repository or the file.}
            digest: {type: string}
        packages: {anyOf: [$ref: "#/components/schemas/Packages", type: "null"]}
        not_carried: {$ref: "#/components/schemas/NotCarried"}
    ImageWish:
      description: An OCI image that the profile's `images` allow, such as `python:3.12`.
      externalDocs: {url: images.md}
      type: [string, "null"]
      maxLength: 1024
    PackageWish:
      description: Packages to add to the kernel's own. An array stands for `pip`.
      externalDocs: {url: packages.md}
      anyOf:
        - &requirements {type: array, maxItems: 1000, items: {type: string, maxLength: 256}}
        - type: object
          additionalProperties: false
          properties:
            pip: *requirements
            conda: *requirements
            requirements:
              description: The texts of requirements files.
              type: array
              items: {type: string}
            constraints:
              description: The texts of constraints files.
              type: array
              items: {type: string}
            environment: {type: string, description: The text of an environment.yml.}
            script: {type: string, description: A script's PEP 723 block.}
    Packages:
      description: Exact versions, by name. A session that has only its kernel's own has null.
      type: object
      additionalProperties: false
      required: [python, pip, conda, inherited]
      properties:
        python: {type: string}
        pip: &versions {type: object, additionalProperties: {type: string}}
        conda: *versions
        inherited: *versions
    NotCarried:
      description: What a copy of a session's state lacks. It lists up to 100 things of a kernel.
      type: array
      items:
        type: object
        additionalProperties: false
        required: [kind, name]
        properties:
          kind:
            enum:
              [thread, task, process, socket, file, variable, variables, setting, database, mount,
               command, checkpoint, graph, files]
          reason: {type: string}
          name: {type: string}
    CheckpointName:
      type: string
      pattern: "^[A-Za-z0-9._-]{1,64}$"
    Checkpoint:
      type: object
      additionalProperties: false
      required: [name, created_at, not_carried]
      properties:
        name: {$ref: "#/components/schemas/CheckpointName"}
        created_at: {$ref: "#/components/schemas/Time"}
        not_carried: {$ref: "#/components/schemas/NotCarried"}
    SnapshotName:
      type: string
      pattern: "^[A-Za-z0-9._-]{1,64}$"
    Snapshot:
      type: object
      additionalProperties: false
      required: [name, session_id, kernel, profile, created_at, bytes, not_carried]
      properties:
        name: {$ref: "#/components/schemas/SnapshotName"}
        session_id: {$ref: "#/components/schemas/Id"}
        kernel: {type: [string, "null"]}
        profile: {$ref: "#/components/schemas/ProfileName"}
        created_at: {$ref: "#/components/schemas/Time"}
        bytes: {type: integer, minimum: 0, description: Of its variables and files.}
        not_carried: {$ref: "#/components/schemas/NotCarried"}
    TurnTimeout:
      description: Seconds to wait for the executions that came earlier. Past that, the answer is 409.
      type: number
      minimum: 0.001
      maximum: 3600
      default: 60
    RestoreOnFailure:
      description: If the code fails, times out or kills the kernel, bring back the variables.
      type: boolean
      default: false
    Kernel:
      type: object
      additionalProperties: false
      required: [id, name, state, started_from, cold_reason, last_death]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        name: {type: string}
        state: {enum: [starting, idle, busy, restarting, dead]}
        started_from:
          description: Where its process came from; null before it has one.
          enum: [pool, template, cold, fork, checkpoint, null]
        cold_reason: {type: [string, "null"], description: Why it came from no template.}
        last_death:
          type: [object, "null"]
          additionalProperties: false
          required: [reason, message]
          properties:
            reason: {enum: [exit, signal, timeout, memory, disk, pids, protocol, start, sandbox]}
            message: {type: string}
    KernelSpec:
      type: object
      additionalProperties: false
      required: [name, display_name, language, aliases]
      properties:
        name: {type: string}
        display_name: {type: string}
        language: {type: string}
        aliases: {type: array, items: {type: string}}

    Inputs:
      description: Answers to the code's prompts, in order.
      type: array
      items: {type: string}
    SqlParameters:
      description: For SQL, the values to bind, by position or by name. See languages.md.
      type: [array, object, "null"]
    ResultVariable:
      description: For SQL, the Python variable that gets the last statement's rows as a DataFrame.
      type: string
      pattern: "^[A-Za-z_][A-Za-z0-9_]*$"
    Functions:
      description: >-
        Host functions for the cell to call, by their names in Python. They need the mode `stream`
        or `detach`.
      type: object
      maxProperties: 128
      additionalProperties:
        type: object
        additionalProperties: false
        properties:
          doc: {type: [string, "null"]}
          signature: {type: [string, "null"], description: "For `help`, as `(query, limit=10)`."}
    CallTimeout:
      description: How long one call of a host function waits for its answer, in seconds.
      type: number
      minimum: 0.001
      maximum: 2592000
      default: 300
    Call:
      type: object
      additionalProperties: false
      required: [id, name, args, kwargs, url]
      properties:
        id: {type: integer, minimum: 1}
        name: {type: string}
        args: {type: array}
        kwargs: {type: object}
        url: {type: string, description: The path to post its answer to.}
    TableRows:
      description: The most rows to put in `table`. With 0 there is none.
      type: integer
      minimum: 0
      maximum: 10000
      default: 20
    InlineBytes:
      description: An item of a result or a display that is larger than this becomes a reference.
      type: integer
      minimum: 1
      maximum: 2147483647
    ExecutionStatus:
      enum: [queued, running, ok, error, interrupted, timeout, aborted, died]
    ExecutionCount:
      type: [integer, "null"]
      minimum: 0
    Execution:
      type: object
      additionalProperties: false
      required:
        [id, status, execution_count, outputs, stdout, stderr, text, error, table, files,
         files_truncated, session_id, cell_id, kernel, code, truncated, state_lost, restored,
         duration_ms, created_at]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        status: {$ref: "#/components/schemas/ExecutionStatus"}
        execution_count: {$ref: "#/components/schemas/ExecutionCount"}
        outputs: {type: array, items: {$ref: "#/components/schemas/Output"}}
        stdout: {type: string}
        stderr: {type: string}
        text: {type: string, description: All the outputs as plain text for a model to read.}
        error:
          type: [object, "null"]
          additionalProperties: false
          required: [ename, evalue, traceback]
          properties:
            ename: {type: string}
            evalue: {type: string}
            traceback: {type: array, items: {type: string}}
        table: {anyOf: [type: "null", $ref: "#/components/schemas/Table"]}
        files: {type: array, items: {type: string}, description: The workspace files that it wrote.}
        files_truncated: {type: boolean, description: Whether it may have written others too.}
        session_id: {$ref: "#/components/schemas/Id"}
        cell_id: {$ref: "#/components/schemas/CellId"}
        kernel: {type: string}
        code: {type: string}
        truncated: {type: boolean, description: Whether a limit left some output out.}
        state_lost: {type: boolean, description: Whether the kernel's variables went with it.}
        restored: {type: boolean, description: Whether `restore_on_failure` took effect.}
        limit:
          description: Only if the kernel died of a limit.
          type: object
          additionalProperties: false
          required: [name, at_ceiling, advice]
          properties:
            name: {enum: [memory_mb, pids, disk_mb]}
            at_ceiling: {type: boolean, description: Whether only the operator can raise it.}
            advice: {type: string, description: What was lost and how to raise the limit.}
        duration_ms: {type: number, minimum: 0, description: Time spent running; 0 until it ends.}
        created_at: {$ref: "#/components/schemas/Time"}
    Run:
      type: object
      additionalProperties: false
      required: [executions]
      properties:
        executions: {type: array, items: {$ref: "#/components/schemas/Execution"}}
    Table:
      type: object
      additionalProperties: false
      required: [columns, rows, row_count]
      properties:
        columns:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [name, type]
            properties:
              name: {type: string}
              type: {type: string}
        rows: {type: array, items: {type: array}}
        row_count: {type: [integer, "null"], minimum: 0, description: Of the whole result.}
        column_count:
          description: Of the whole result. Present only if `columns` leaves some out.
          type: integer
          minimum: 0
        columns_name:
          description: What the columns' names are values of, as after a pivot in pandas.
          type: string
    Variable:
      type: object
      additionalProperties: false
      required: [name, type, shape, preview]
      properties:
        name: {type: string}
        type: {type: string}
        shape: {type: [array, "null"], items: {type: integer, minimum: 0}}
        preview: {type: string}
    Position:
      description: In code points. A request's default is the end of the code.
      type: integer
      minimum: 0

    Lines:
      description: Text, whole or as lines to be joined. Only an exported file has lines.
      type: [string, array]
      items: {type: string}
    Bundle:
      description: Items by media type. A binary one is in base64.
      type: object
      patternProperties:
        "^application/(.*\\+)?json$": {}
      additionalProperties: {$ref: "#/components/schemas/Lines"}
    Output:
      anyOf:
        - $ref: "#/components/schemas/StreamOutput"
        - $ref: "#/components/schemas/ResultOutput"
        - $ref: "#/components/schemas/DisplayOutput"
        - $ref: "#/components/schemas/ErrorOutput"
    StreamOutput:
      type: object
      additionalProperties: false
      required: [output_type, name, text]
      properties:
        output_type: {const: stream}
        name: {type: string}
        text: {$ref: "#/components/schemas/Lines"}
    ResultOutput:
      type: object
      additionalProperties: false
      required: [output_type, execution_count, data, metadata]
      properties:
        output_type: {const: execute_result}
        execution_count: {$ref: "#/components/schemas/ExecutionCount"}
        data: {$ref: "#/components/schemas/Bundle"}
        metadata: {$ref: "#/components/schemas/OutputMetadata"}
        transient: {$ref: "#/components/schemas/Transient"}
    DisplayOutput:
      type: object
      additionalProperties: false
      required: [output_type, data, metadata]
      properties:
        output_type: {const: display_data}
        data: {$ref: "#/components/schemas/Bundle"}
        metadata: {$ref: "#/components/schemas/OutputMetadata"}
        transient: {$ref: "#/components/schemas/Transient"}
    ErrorOutput:
      type: object
      additionalProperties: false
      required: [output_type, ename, evalue, traceback]
      properties:
        output_type: {const: error}
        ename: {type: string}
        evalue: {type: string}
        traceback: {type: array, items: {type: string}}
    Transient:
      description: Only in events.
      type: object
      additionalProperties: false
      required: [display_id]
      properties:
        display_id: {type: string}
    OutputMetadata:
      type: object
      properties:
        cellblock:
          properties:
            references:
              description: By media type, the items that `inline_bytes` kept out of `data`.
              type: object
              additionalProperties:
                type: object
                additionalProperties: false
                required: [url, bytes]
                properties:
                  url: {type: string}
                  bytes: {type: integer, minimum: 0}

    CellId:
      type: string
      pattern: "^[A-Za-z0-9_-]{1,64}$"
    CellType:
      enum: [code, markdown, raw]
    CellIndex:
      description: Its place in the notebook, from 0.
      type: integer
      minimum: 0
    Attachments:
      description: By file name. A code cell has none.
      type: object
      additionalProperties: {$ref: "#/components/schemas/Bundle"}
    Cell:
      description: A code cell, and no other, has `execution_count` and `outputs`.
      type: object
      additionalProperties: false
      required: [id, cell_type, source, metadata, index, execution_id]
      properties:
        id: {$ref: "#/components/schemas/CellId"}
        cell_type: {$ref: "#/components/schemas/CellType"}
        source: {type: string}
        metadata: {type: object}
        attachments: {$ref: "#/components/schemas/Attachments"}
        execution_count: {$ref: "#/components/schemas/ExecutionCount"}
        outputs: {type: array, items: {$ref: "#/components/schemas/Output"}}
        index: {$ref: "#/components/schemas/CellIndex"}
        execution_id: {type: [string, "null"], description: Its latest execution.}
    Notebook:
      description: nbformat 4.5, whose own schema has the details.
      type: object
      additionalProperties: false
      required: [cells, metadata, nbformat, nbformat_minor]
      properties:
        cells:
          type: array
          items:
            type: object
            additionalProperties: false
            required: [id, cell_type, source, metadata]
            properties:
              id: {$ref: "#/components/schemas/CellId"}
              cell_type: {$ref: "#/components/schemas/CellType"}
              source: {$ref: "#/components/schemas/Lines"}
              metadata: {type: object}
              attachments: {$ref: "#/components/schemas/Attachments"}
              execution_count: {$ref: "#/components/schemas/ExecutionCount"}
              outputs: {type: array, items: {$ref: "#/components/schemas/Output"}}
        metadata: {type: object}
        nbformat: {const: 4}
        nbformat_minor: {const: 5}

    WorkspaceName:
      type: string
      pattern: "^[A-Za-z0-9_-][A-Za-z0-9._-]{0,127}$"
    Workspace:
      type: object
      additionalProperties: false
      required: [name, in_use, modified_at]
      properties:
        name: {$ref: "#/components/schemas/WorkspaceName"}
        in_use: {type: boolean}
        modified_at: {$ref: "#/components/schemas/Time"}
    FileMode: {type: string, pattern: "^0?[0-7]{3}$", examples: ["755"]}
    FileEntry:
      type: object
      additionalProperties: false
      required: [name, path, type, size, mode, modified_at]
      properties:
        name: {type: string}
        path: {type: string, description: From the top of the workspace.}
        url_path: {type: string}
        mode: {$ref: "#/components/schemas/FileMode"}
        target: {type: string, description: What a link says.}
        url_target: {type: string}
        type: {enum: [file, directory, symlink, other]}
        size: {type: integer, minimum: 0, description: In bytes; 0 for all but a file.}
        modified_at: {$ref: "#/components/schemas/Time"}
    Listing:
      type: object
      additionalProperties: false
      required: [files, next]
      properties:
        files: {type: array, items: {$ref: "#/components/schemas/FileEntry"}}
        next: {$ref: "#/components/schemas/Next"}

    CommandSummary:
      type: object
      additionalProperties: false
      required:
        [id, status, exit_code, signal, error, duration_ms, argv, pid, terminal, created_at,
         truncated]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        status: &commandStatus {enum: [running, exited, killed, timeout, failed]}
        exit_code: &exitCode {type: [integer, "null"], description: Set for `exited`.}
        signal: &signal {type: [string, "null"], examples: [SIGKILL]}
        error: &commandError {type: [string, "null"], description: Why it failed or was ended.}
        duration_ms: {type: integer, minimum: 0}
        argv: {type: array, items: {type: string}}
        pid: &pid {type: [integer, "null"], description: Within the jail; null until it starts.}
        terminal: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        truncated: {type: boolean}
    Command:
      type: object
      additionalProperties: false
      required:
        [id, status, exit_code, signal, error, duration_ms, argv, pid, terminal, created_at,
         stdout, stderr, truncated]
      properties:
        id: {$ref: "#/components/schemas/Id"}
        status: *commandStatus
        exit_code: *exitCode
        signal: *signal
        error: *commandError
        duration_ms: {type: integer, minimum: 0}
        argv: {type: array, items: {type: string}}
        pid: *pid
        terminal: {type: boolean}
        created_at: {$ref: "#/components/schemas/Time"}
        stdout: {type: string}
        stderr: {type: string}
        truncated: {type: boolean}
    CommandText:
      type: object
      additionalProperties: false
      oneOf: [required: [text], required: [base64]]
      properties:
        text: {type: string}
        base64: {type: string}
