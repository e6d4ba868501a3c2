data: incoming
out: published
