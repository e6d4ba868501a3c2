CREATE TABLE customers (id bigint PRIMARY KEY, city text DEFAULT 'unknown', credit numeric(20, 2), notes text);
