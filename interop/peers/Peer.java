import static java.util.concurrent.TimeUnit.MILLISECONDS;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Function;
import org.redisson.Redisson;
import org.redisson.api.*;
import org.redisson.config.*;
import redis.clients.jedis.*;
import redis.clients.jedis.params.SetParams;

/** Redisson and a hand-written Jedis lock, behind the protocol that tests/interop/actor.rs describes. */
public final class Peer {
    static final ScheduledExecutorService TIMER = Executors.newScheduledThreadPool(2);
    static final Map<Site, RedissonClient> REDISSON = new ConcurrentHashMap<>();
    static final Map<Site, UnifiedJedis> JEDIS = new ConcurrentHashMap<>();

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        var actors = new HashMap<String, Actor>();
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            switch (words[1]) {
                case "start" -> actors.put(words[0], new Actor(new Site(words[2], words[3], Long.parseLong(words[4]))));
                case "stop" -> actors.remove(words[0]).thread.shutdown();
                default -> actors.get(words[0]).submit(words);
            }
        }
        System.exit(0);
    }

    record Site(String topology, String url, long lease) {
        String[] addresses() {
            return url.split("/")[2].split(",");
        }

        String service() {
            return url.split("/")[3];
        }

        RedissonClient redisson() {
            var config = new Config().setLockWatchdogTimeout(lease).setNettyThreads(2);
            var urls = Arrays.stream(addresses()).map(address -> "redis://" + address).toArray(String[]::new);
            switch (topology) {
                case "single" -> config.useSingleServer().setAddress(url);
                case "sentinel" -> config.useSentinelServers().setMasterName(service()).addSentinelAddress(urls);
                case "cluster" -> config.useClusterServers().addNodeAddress(urls)
                        .setShardedSubscriptionMode(ShardedSubscriptionMode.OFF);
                case "sharded" -> config.useClusterServers().addNodeAddress(urls);
                default -> throw new IllegalArgumentException(topology);
            }
            return Redisson.create(config);
        }

        UnifiedJedis jedis() {
            var nodes = Set.copyOf(Arrays.stream(addresses()).map(HostAndPort::from).toList());
            var config = DefaultJedisClientConfig.builder().build();
            return switch (topology) {
                case "single" -> new JedisPooled(url);
                case "sentinel" -> new JedisSentineled(service(), config, nodes, config);
                default -> new JedisCluster(nodes);
            };
        }
    }

    record Hold(long token, Runnable release) {
        /** For the kinds that leave renewal to the application. */
        static Hold renewed(long lease, Runnable renew, Runnable release) {
            var renewal = TIMER.scheduleAtFixedRate(renew, lease / 3, lease / 3, MILLISECONDS);
            return new Hold(0, () -> {
                renewal.cancel(false);
                release.run();
            });
        }
    }

    /** One thread, and so one owner to Redisson. */
    record Actor(Site site, ExecutorService thread, Deque<Hold> holds) {
        static final String IF_OWNED = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end return ";
        static final long JEDIS_POLL = 50;

        Actor(Site site) {
            this(site, Executors.newSingleThreadExecutor(), new ArrayDeque<>());
        }

        void submit(String[] words) {
            thread.execute(() -> {
                try {
                    System.out.println(words[0] + " " + run(words[1], words[2], words[3], Integer.parseInt(words[4])));
                } catch (Exception error) {
                    System.out.println(words[0] + " error " + error.toString().replace('\n', ' '));
                }
            });
        }

        RedissonClient redisson() {
            return REDISSON.computeIfAbsent(site, Site::redisson);
        }

        Object run(String verb, String kind, String name, int count) throws InterruptedException {
            switch (verb) {
                case "lock", "try" -> {
                    Hold hold = acquire(kind, name, count, verb.equals("lock"));
                    if (hold == null) {
                        return "busy";
                    }
                    holds.push(hold);
                    return hold.token;
                }
                case "unlock" -> holds.pop().release.run();
                case "downgrade" -> {
                    Hold read = acquire("read", name, 1, true);
                    holds.pop().release.run();
                    holds.push(read);
                }
                case "create" -> {
                    return create(kind, name, count) ? 1 : 0;
                }
                case "count" -> {
                    return count(kind, name);
                }
                case "count_down" -> redisson().getCountDownLatch(name).countDown();
                case "await" -> redisson().getCountDownLatch(name).await();
                default -> throw new IllegalArgumentException(verb);
            }
            return 0;
        }

        boolean create(String kind, String name, int count) {
            return switch (kind) {
                case "semaphore" -> redisson().getSemaphore(name).trySetPermits(count);
                case "expirable" -> redisson().getPermitExpirableSemaphore(name).trySetPermits(count);
                default -> redisson().getCountDownLatch(name).trySetCount(count);
            };
        }

        long count(String kind, String name) {
            return switch (kind) {
                case "semaphore" -> redisson().getSemaphore(name).availablePermits();
                case "expirable" -> redisson().getPermitExpirableSemaphore(name).availablePermits();
                default -> redisson().getCountDownLatch(name).getCount();
            };
        }

        /** Returns null if a try is refused. */
        Hold acquire(String kind, String name, int count, boolean wait) throws InterruptedException {
            return switch (kind) {
                case "rlock" -> lock(redisson().getLock(name), wait);
                case "fair" -> lock(redisson().getFairLock(name), wait);
                case "read" -> lock(redisson().getReadWriteLock(name).readLock(), wait);
                case "write" -> lock(redisson().getReadWriteLock(name).writeLock(), wait);
                case "multi" -> lock(redisson().getMultiLock(members(name, count).toArray(RLock[]::new)), wait);
                case "many" -> many(members(name, count));
                case "fenced" -> fenced(redisson().getFencedLock(name), wait);
                case "semaphore" -> permits(redisson().getSemaphore(name), count, wait);
                case "expirable" -> leasedPermits(redisson().getPermitExpirableSemaphore(name), count, wait);
                case "plain" -> plain(JEDIS.computeIfAbsent(site, Site::jedis), name, wait);
                default -> throw new IllegalArgumentException(kind);
            };
        }

        List<RLock> members(String name, int count) {
            var members = new ArrayList<RLock>();
            for (int i = 0; i < count; i++) {
                members.add(redisson().getLock(name + "/" + i));
            }
            return members;
        }

        Hold lock(RLock lock, boolean wait) {
            if (wait) {
                lock.lock();
            }
            return wait || lock.tryLock() ? new Hold(0, lock::unlock) : null;
        }

        Hold many(List<RLock> locks) {
            inBatches(locks, RLock::lockAsync);
            return new Hold(0, () -> inBatches(locks, RLock::unlockAsync));
        }

        /** Thousands of calls at once would time out in Redisson's connection pool. */
        static void inBatches(List<RLock> locks, Function<RLock, RFuture<Void>> call) {
            for (int from = 0; from < locks.size(); from += 50) {
                var calls = locks.subList(from, Math.min(from + 50, locks.size())).stream().map(call).toList();
                calls.forEach(future -> future.toCompletableFuture().join());
            }
        }

        Hold fenced(RFencedLock lock, boolean wait) {
            Long token = wait ? lock.lockAndGetToken() : lock.tryLockAndGetToken(0, MILLISECONDS);
            return token == null ? null : new Hold(token, lock::unlock);
        }

        Hold permits(RSemaphore semaphore, int count, boolean wait) throws InterruptedException {
            if (wait) {
                semaphore.acquire(count);
            }
            return wait || semaphore.tryAcquire(count) ? new Hold(0, () -> semaphore.release(count)) : null;
        }

        Hold leasedPermits(RPermitExpirableSemaphore semaphore, int count, boolean wait) throws InterruptedException {
            List<String> ids = wait
                    ? semaphore.acquire(count, site.lease, MILLISECONDS)
                    : semaphore.tryAcquire(count, 0, site.lease, MILLISECONDS);
            Runnable renew = () -> ids.forEach(id -> semaphore.updateLeaseTime(id, site.lease, MILLISECONDS));
            return ids.isEmpty() ? null : Hold.renewed(site.lease, renew, () -> ids.forEach(semaphore::release));
        }

        Hold plain(UnifiedJedis jedis, String name, boolean wait) throws InterruptedException {
            String value = UUID.randomUUID().toString();
            while (jedis.set(name, value, SetParams.setParams().nx().px(site.lease)) == null) {
                if (!wait) {
                    return null;
                }
                Thread.sleep(JEDIS_POLL);
            }
            Function<String, Runnable> ifOwned = call -> () -> {
                if (!jedis.eval(IF_OWNED + call, List.of(name), List.of(value, "" + site.lease)).equals(1L)) {
                    throw new IllegalMonitorStateException(name + " is lost");
                }
            };
            return Hold.renewed(site.lease, ifOwned.apply("redis.call('PEXPIRE', KEYS[1], ARGV[2])"),
                    ifOwned.apply("redis.call('DEL', KEYS[1])"));
        }
    }
}
