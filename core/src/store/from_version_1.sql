-- Version 1 of state.db had a table of its own for approvals and another for changes.
-- A change expires thirty days after it was seen.

INSERT INTO rows SELECT 'approvals', server || '/' || digest, json_object(
    'version', 1, 'expires', expires_at, 'order', rowid, 'value', json_object(
        'decision', nullif(status, 'waiting'), 'validFor', valid_for, 'call', json_object(
            'id', id, 'server', server, 'principal', principal, 'name', name, 'rule', rule,
            'reason', reason, 'arguments', arguments, 'askedAt', asked_at, 'expiresAt', expires_at,
            'canRemember', json(iif(can_remember, 'true', 'false')))))
FROM approvals;

INSERT INTO rows
SELECT 'changes', server || '/' || kind || '/' || pin_file || char(10) || name, json_object(
    'version', 1, 'expires', seen_at + 2592000000, 'order', rowid, 'value', json_object(
        'pinFile', pin_file, 'server', server, 'kind', kind, 'name', name, 'status', status,
        'sha256', sha256, 'definition', definition))
FROM changes WHERE status != 'removed';

INSERT INTO rows SELECT 'removals', server || '/' || kind || '/' || pin_file, json_object(
    'version', 1, 'expires', max(seen_at) + 2592000000, 'order', 0, 'value', json_object(
        'pinFile', pin_file, 'server', server, 'kind', kind, 'names', json_group_array(name)))
FROM changes WHERE status = 'removed' GROUP BY pin_file, server, kind;

DROP TABLE approvals;
DROP TABLE changes;
