-- April 2027 for every tenant, as settling would have left it: 5,000 busy minutes on two endpoints, 10,000 buckets.
-- `closing` runs `anser billing verify`, which fails if these tables are not consistent.
SELECT 2027 * 12 + 3 AS month, extract(epoch FROM timestamptz '2027-04-01 00:00Z')::bigint / 60 AS first_minute \gset

INSERT INTO usage_sources
SELECT tenant_id, gen_random_uuid(), 'endpoint-' || n, json_build_object('team', 'team-' || n)
FROM accounts, generate_series(1, 2) n;

INSERT INTO usage_buckets
SELECT tenant_id, :first_minute + n * 43200 / 5000, 'requests', id, key_id, 0, :month, 1 + abs(hashint8(n) % 1200)
FROM usage_sources JOIN (SELECT tenant_id, id AS key_id FROM api_keys) keys USING (tenant_id),
     generate_series(0, 4999) n
ORDER BY tenant_id, n;

INSERT INTO usage_days
SELECT tenant_id, minute / 1440, product, source_id, key_id, term, billed_in, sum(steps)
FROM usage_buckets GROUP BY 1, 2, 3, 4, 5, 6, 7;

INSERT INTO usage_samples SELECT tenant_id, minute, term, sum(steps) FROM usage_buckets GROUP BY 1, 2, 3;

-- Fees that April has accrued so far stay charged.
CREATE TEMPORARY TABLE accrued AS SELECT tenant_id, charged FROM periods WHERE month = :month;
DELETE FROM periods WHERE month = :month;
INSERT INTO periods
SELECT tenant_id, :month, json_build_object('0', json_build_object(
           'steps', json_build_object('requests', sum(requests)),
           'excess', CASE plan WHEN 'reserved' THEN sum(excess) ELSE 0 END,
           'peaks', CASE plan WHEN 'daily_peak' THEN json_object_agg(day, peak) ELSE '{}' END,
           'percentile', 0)),
       coalesce(min(charged), '0'), 0, plan = 'percentile', NULL, false
FROM accounts JOIN (
    SELECT tenant_id, minute / 1440 AS day, sum(requests) AS requests, max(requests) AS peak,
           sum(greatest(requests - 600, 0)) AS excess
    FROM usage_samples GROUP BY 1, 2
) days USING (tenant_id) LEFT JOIN accrued USING (tenant_id)
GROUP BY tenant_id, plan;

VACUUM ANALYZE;
CHECKPOINT;
