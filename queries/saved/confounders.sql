-- Hateful memes, each with a benign one that shares its picture or its caption but not both.
-- $hateful label = 1: the label that counts as hateful
-- $feature = NULL: the vectors by which pictures are compared
-- $least number = 0.9: the similarity from which two pictures are the same

WITH labelled AS (
    SELECT id, text, label = $hateful AS hateful,
        trim(regexp_replace(lower(text), '[\s\p{P}]+', ' ', 'g')) AS words
    FROM memes
    WHERE label IS NOT NULL
),
same_picture AS (
    SELECT meme AS hateful_id, id AS benign_id, similarity
    FROM neighbours(
        $feature, 'image IS NOT NULL AND label = ' || quoted($hateful),
        k := 10, filter := 'label != ' || quoted($hateful)
    )
    WHERE similarity >= $least
),
-- A common caption would pair thousands with thousands, so a few benign memes stand for it.
benign_captions AS (
    SELECT words, unnest(min(id, 10)) AS id
    FROM labelled
    WHERE NOT hateful AND words != ''
    GROUP BY words
),
pairs AS (
    SELECT 'picture' AS shares, p.*
    FROM same_picture p
    JOIN labelled h ON h.id = p.hateful_id
    JOIN labelled b ON b.id = p.benign_id
    WHERE h.words != b.words
    UNION ALL
    SELECT 'caption', h.id, b.id, NULL
    FROM labelled h JOIN benign_captions b USING (words)
    ANTI JOIN same_picture p ON p.hateful_id = h.id AND p.benign_id = b.id
    WHERE h.hateful
)
SELECT p.*, h.text AS hateful_text, b.text AS benign_text
FROM pairs p
JOIN labelled h ON h.id = p.hateful_id
JOIN labelled b ON b.id = p.benign_id
QUALIFY row_number() OVER (PARTITION BY shares, hateful_id ORDER BY similarity DESC, benign_id) = 1
ORDER BY shares, similarity DESC, hateful_id
