-- A made-up tea shop. README.md has the command that builds the database.

CREATE TABLE customers (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    country TEXT NOT NULL  -- a two-letter code, such as NO
);

CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    price_cents INTEGER NOT NULL  -- in euro cents
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER NOT NULL REFERENCES customers,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL,
    ordered_on TEXT NOT NULL  -- YYYY-MM-DD
);

-- The model is not told of this table, and its queries may not read it.
CREATE TABLE salaries (employee TEXT NOT NULL, euros INTEGER NOT NULL);

INSERT INTO customers VALUES (1, 'Ada', 'GB'), (2, 'Bo', 'NO'), (3, 'Chen', 'NO'), (4, 'Dara', 'IE');
INSERT INTO products VALUES (1, 'Sencha', 900), (2, 'Assam', 650), (3, 'Teapot', 4000);
INSERT INTO orders VALUES
    (1, 1, 1, 2, '2026-01-12'),
    (2, 2, 2, 5, '2026-01-30'),
    (3, 1, 3, 1, '2026-02-03'),
    (4, 3, 1, 1, '2026-02-17'),
    (5, 2, 1, 4, '2026-03-08');
INSERT INTO salaries VALUES ('Eli', 41000);
