SELECT id AS order_id, customer AS customer_id, book AS book_id, copies, state, placed_at
FROM raw_orders
