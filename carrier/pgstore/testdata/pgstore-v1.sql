-- A store of schema version 1, with two envelopes.
CREATE TABLE pillar_envelopes (
    seq      bigint NOT NULL,
    received bigint NOT NULL,
    sender   bigint NOT NULL,
    network  bigint NOT NULL,
    inbox    uuid   NOT NULL,
    key      bytea  NOT NULL UNIQUE,
    envelope bytea  NOT NULL,
    PRIMARY KEY (inbox, seq)
);
CREATE INDEX pillar_envelopes_by_age ON pillar_envelopes (received);
ALTER TABLE pillar_envelopes ALTER envelope SET STORAGE EXTERNAL;
CREATE TABLE pillar_shares (
    holder bigint PRIMARY KEY,
    bytes  bigint NOT NULL
) WITH (fillfactor = 50);
CREATE TABLE pillar_totals (
    one       boolean PRIMARY KEY DEFAULT true CHECK (one),
    version   integer NOT NULL,
    last_seq  bigint  NOT NULL,
    envelopes bigint  NOT NULL,
    bytes     bigint  NOT NULL,
    salt      bytea   NOT NULL
);
CREATE FUNCTION pillar_add_shares(holders bigint[], sizes bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pillar_shares AS held
    SELECT holder, sum(size) FROM unnest(holders, sizes) AS added (holder, size) GROUP BY holder
    ON CONFLICT (holder) DO UPDATE SET bytes = held.bytes + excluded.bytes;
END $$;
CREATE FUNCTION pillar_append(
    channel text, clock bigint,
    senders bigint[], networks bigint[], inboxes uuid[], keys bytea[], bodies bytea[],
    total_quotas bigint[], share_quotas bigint[]
) RETURNS bigint[]
LANGUAGE plpgsql AS $$
DECLARE
    sums    pillar_totals;
    body    bytea;
    size    bigint;
    i       integer  := 0;
    seqs    bigint[] := array_fill(0, ARRAY[cardinality(keys)]);
    woken   uuid[]   := '{}';
    holders bigint[] := '{}';
    sizes   bigint[] := '{}';
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
    SELECT * INTO STRICT sums FROM pillar_totals FOR UPDATE;
    FOREACH body IN ARRAY bodies LOOP
        i := i + 1;
        size := octet_length(body);
        CONTINUE WHEN sums.bytes + size > total_quotas[i];
        IF share_quotas[i] > 0 THEN
            PERFORM pillar_add_shares(holders, sizes);
            holders := '{}';
            sizes := '{}';
            CONTINUE WHEN share_quotas[i] < size + (
                SELECT coalesce(max(bytes), 0) FROM pillar_shares WHERE holder IN (senders[i], networks[i]));
        END IF;
        INSERT INTO pillar_envelopes
        VALUES (greatest(sums.last_seq + 1, clock), clock, senders[i], networks[i], inboxes[i], keys[i], body)
        ON CONFLICT (key) DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        sums.last_seq := greatest(sums.last_seq + 1, clock);
        sums.bytes := sums.bytes + size;
        seqs[i] := sums.last_seq;
        woken := woken || inboxes[i];
        holders := holders || ARRAY[senders[i], networks[i]];
        sizes := sizes || ARRAY[size, size];
    END LOOP;
    IF cardinality(woken) > 0 THEN
        PERFORM pillar_add_shares(holders, sizes);
        UPDATE pillar_totals SET last_seq = sums.last_seq, bytes = sums.bytes, envelopes = envelopes + cardinality(woken);
        PERFORM pg_notify(channel, array_to_string(woken, ' '));
    END IF;
    RETURN seqs;
END $$;
CREATE FUNCTION pillar_expire(cutoff bigint, max_rows integer, max_bytes bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    removed bigint;
    freed   bigint;
    holders bigint[];
    sizes   bigint[];
BEGIN
    PERFORM FROM pillar_totals FOR UPDATE;
    WITH oldest AS (
        SELECT ctid, sum(octet_length(envelope)) OVER (ORDER BY received ROWS UNBOUNDED PRECEDING)
            - octet_length(envelope) AS ahead
        FROM pillar_envelopes WHERE received < cutoff ORDER BY received LIMIT max_rows
    ), gone AS (
        DELETE FROM pillar_envelopes WHERE ctid = ANY (ARRAY(SELECT ctid FROM oldest WHERE ahead < max_bytes))
        RETURNING sender, network, octet_length(envelope) AS size
    )
    SELECT count(*), sum(size), array_agg(sender) || array_agg(network), array_agg(-size) || array_agg(-size)
    INTO removed, freed, holders, sizes FROM gone;
    IF removed > 0 THEN
        PERFORM pillar_add_shares(holders, sizes);
        DELETE FROM pillar_shares WHERE holder = ANY (holders) AND bytes = 0;
        UPDATE pillar_totals SET envelopes = envelopes - removed, bytes = bytes - freed;
    END IF;
    RETURN removed;
END $$;
INSERT INTO pillar_envelopes VALUES
    (1799174630620314, 1799174630620314, -3109472052435865212, 1, 'f8b368fe-3067-d431-099a-2309e1896f4d',
     '\x6f6e659a5de74f7d7469810519b0ede0fc3923', rpad('one', 100)::bytea),
    (1799174630626879, 1799174630626879, -3109472052435865212, 1, 'f8b368fe-3067-d431-099a-2309e1896f4d',
     '\x74776f9fe708e777954dd874d7bd66bf30c3bd', rpad('two', 100)::bytea);
INSERT INTO pillar_shares VALUES (1, 200), (-3109472052435865212, 200);
INSERT INTO pillar_totals
VALUES (true, 1, 1799174630626879, 2, 200, '\x547bc8bb1d17a431f385804ce882481e95f6c74b96a05965230478e912e62612');
