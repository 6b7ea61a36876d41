-- What Redis gives a script.
std = 'lua51'
read_globals = { 'redis', 'struct', 'KEYS' }
globals = { 'ARGV' }
-- A branch may hold only the comment that says why there is nothing to do.
ignore = { '542' }
