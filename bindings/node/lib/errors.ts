/**
 * `config`: the config or a hook's options cannot be used. `state`: pins, the audit log or the
 * database cannot be. `usage`: an argument is not what the function takes. `internal`: a fault in
 * Callward, after which that session passes nothing. `install`: the native part is missing.
 * `refused`: see `Refused`. `tool`: stands for a guarded function's error, whose text was changed.
 */
export type ErrorCode = "config" | "state" | "usage" | "internal" | "install" | "refused" | "tool";

/** An error of the caller's making. A hostile message is never one: it gets a verdict. */
export class CallwardError extends Error {
  override readonly name: string = "CallwardError";
  /** Stays the same between versions. */
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The guard has refused a call to a function, or withheld its result. Its text is for the model. */
export class Refused extends CallwardError {
  override readonly name = "Refused";
  declare readonly rule: string;
  /** The id of its record in the audit log. */
  declare readonly event?: string;
  /** The id under which a person can still approve the call. */
  declare readonly approval?: string;
  declare readonly retryAfterMs?: number;

  /** @internal */
  constructor(message: string, details: object) {
    super("refused", message);
    Object.assign(this, details);
  }
}

/** Throws what the addon threw as a CallwardError. Without a code, it refused an argument's type. */
export function rethrow(error: unknown): never {
  const message = error instanceof Error ? error.message : String(error);
  const code = /^(config|state|usage|internal):/.exec(message)?.[1] as ErrorCode | undefined;
  throw new CallwardError(code ?? "usage", code ? message.slice(code.length + 1) : message);
}

export function attempt<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    rethrow(error);
  }
}
