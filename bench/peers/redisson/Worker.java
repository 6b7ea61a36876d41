import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;
import static java.util.concurrent.TimeUnit.NANOSECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.google.gson.Gson;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Supplier;
import java.util.stream.DoubleStream;
import java.util.stream.IntStream;
import org.redisson.Redisson;
import org.redisson.api.*;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Redisson's side of src/worker.rs. It takes one order after another, and so stays warm. */
public final class Worker {
    static final Gson JSON = new Gson();
    static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));
    /** The last waiters can miss their wake-up and sleep for a lease. Their waits are cut short. */
    static final long OVERTIME_SECONDS = 2;

    public static void main(String[] args) throws Exception {
        try {
            for (String line; (line = INPUT.readLine()) != null; ) {
                run(JSON.fromJson(line, Order.class));
            }
        } catch (Throwable error) {
            error.printStackTrace();
        }
        System.exit(0);
    }

    static void run(Order order) throws Exception {
        var referee = Referee.open(order);
        var clients = IntStream.range(0, order.clients).mapToObj(n -> Client.connect(order)).toList();
        var tasks = IntStream.range(order.tasks.start, order.tasks.end)
                .mapToObj(n -> new Task(order, referee, clients.get(n % order.clients), n))
                .toList();

        send("ready");
        var start = JSON.fromJson(INPUT.readLine(), Start.class).instant();
        NANOSECONDS.sleep(Instant.now().until(start, ChronoUnit.NANOS));
        long from = System.nanoTime() + Instant.now().until(start, ChronoUnit.NANOS) + order.warmUp;
        var ends = tasks.stream().map(task -> task.start(from)).toArray(CompletableFuture[]::new);
        long limit = order.warmUp + order.length + SECONDS.toNanos(OVERTIME_SECONDS);
        try {
            CompletableFuture.allOf(ends).get(limit, NANOSECONDS);
        } catch (ExecutionException | TimeoutException unfinished) {
            for (var task : tasks) {
                task.client.thread.submit(task::abandon).sync();
            }
        }
        send(tasks.stream().map(task -> task.end.handle((done, error) -> error).join())
                .filter(Objects::nonNull).map(Throwable::toString).findFirst().orElse("done"));
        INPUT.readLine();
        clients.forEach(Client::close);
        send(tasks.stream().map(Task::tally).toList());
    }

    static void send(Object message) {
        System.out.println(JSON.toJson(message));
    }

    record Order(String url, String referee, String lock, int names, boolean shared, Range tasks,
            int clients, long lease, long hold, long warmUp, long length) {}

    record Range(int start, int end) {}

    record Start(long secs_since_epoch, long nanos_since_epoch) {
        Instant instant() {
            return Instant.ofEpochSecond(secs_since_epoch, nanos_since_epoch);
        }
    }

    record Tally(long served, long cycles, double[] waits) {}

    /** The counters of src/referee.rs. */
    record Referee(ByteBuffer sharesTaken) {
        static final int ALL = 1 << 16;
        static final int STRIDE = 128;
        static final VarHandle COUNTER =
                MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.nativeOrder());

        static Referee open(Order order) throws IOException {
            try (var file = FileChannel.open(Path.of(order.referee), READ, WRITE)) {
                return new Referee(file.map(FileChannel.MapMode.READ_WRITE, 0, order.names * STRIDE));
            }
        }

        void add(int name, int shares) {
            if ((int) COUNTER.getAndAdd(sharesTaken, name * STRIDE, shares) + shares > ALL) {
                throw new IllegalStateException("holders of name " + name + " overlap");
            }
        }
    }

    record Claim(int shares, RFuture<Void> granted, Supplier<RFuture<Void>> release) {}

    /** Tasks run on the client's one I/O thread, so that no command waits for a thread switch. */
    record Client(RedissonClient redisson, EventLoopGroup thread) {
        static final int PERMITS = 8;

        static Client connect(Order order) {
            var thread = new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory());
            var config = new Config().setEventLoopGroup(thread).setCodec(StringCodec.INSTANCE)
                    .setUseScriptCache(true).setCheckLockSyncedSlaves(false).setTcpNoDelay(true);
            // A connection carries one command at a time, so each task gets its own.
            int connections = (order.tasks.end - order.tasks.start) / order.clients + 1;
            config.useSingleServer().setAddress(order.url)
                    .setConnectionPoolSize(connections).setConnectionMinimumIdleSize(connections)
                    .setSubscriptionsPerConnection(order.names).setPingConnectionInterval(0);
            var redisson = Redisson.create(config);
            if (order.lock.equals("Semaphore")) {
                for (int name = 0; name < order.names; name++) {
                    redisson.getSemaphore("lock:" + name).trySetPermits(PERMITS);
                }
            }
            return new Client(redisson, thread);
        }

        Claim claim(Order order, String name, long owner) {
            return switch (order.lock) {
                case "Lock" -> lock(redisson.getLock(name), Referee.ALL, order, owner);
                case "FairLock" -> lock(redisson.getFairLock(name), Referee.ALL, order, owner);
                case "RwLock" -> ThreadLocalRandom.current().nextInt(10) == 0
                        ? lock(redisson.getReadWriteLock(name).writeLock(), Referee.ALL, order, owner)
                        : lock(redisson.getReadWriteLock(name).readLock(), 1, order, owner);
                case "Semaphore" -> {
                    var semaphore = redisson.getSemaphore(name);
                    yield new Claim(Referee.ALL / PERMITS, semaphore.acquireAsync(), semaphore::releaseAsync);
                }
                default -> throw new IllegalArgumentException(order.lock);
            };
        }

        /** A fixed lease spares Redisson its watchdog. */
        static Claim lock(RLock lock, int shares, Order order, long owner) {
            return new Claim(shares, lock.lockAsync(order.lease, NANOSECONDS, owner), () -> lock.unlockAsync(owner));
        }

        void close() {
            redisson.shutdown(0, 1, SECONDS);
            thread.shutdownGracefully(0, 1, SECONDS).syncUninterruptibly();
        }
    }

    static final class Task {
        final Order order;
        final Referee referee;
        final Client client;
        final int number;
        final CompletableFuture<Void> end = new CompletableFuture<>();
        final DoubleStream.Builder waits = DoubleStream.builder();
        long from, began, entered, served, cycles;

        Task(Order order, Referee referee, Client client, int number) {
            this.order = order;
            this.referee = referee;
            this.client = client;
            this.number = number;
        }

        CompletableFuture<Void> start(long from) {
            this.from = from;
            began = System.nanoTime();
            client.thread.execute(this::cycle);
            return end;
        }

        void cycle() {
            int name = order.shared ? ThreadLocalRandom.current().nextInt(order.names) : number;
            var claim = client.claim(order, "lock:" + name, number);
            claim.granted
                    .thenCompose(granted -> section(name, claim.shares))
                    .thenCompose(left -> claim.release.get())
                    .thenRun(this::count)
                    .exceptionally(error -> {
                        end.completeExceptionally(error);
                        return null;
                    });
        }

        /** Even with no hold it lets other tasks run, which gives an overlap the chance to show. */
        CompletableFuture<Void> section(int name, int shares) {
            entered = System.nanoTime();
            referee.add(name, shares);
            Executor later = order.hold == 0
                    ? client.thread
                    : leave -> client.thread.schedule(leave, order.hold, NANOSECONDS);
            return CompletableFuture.runAsync(() -> referee.add(name, -shares), later);
        }

        void abandon() {
            if (end.complete(null)) {
                waits.add((System.nanoTime() - began) / 1e9);
            }
        }

        void count() {
            if (end.isDone()) {
                return;
            }
            long ended = System.nanoTime();
            boolean measured = ended - from >= 0;
            cycles++;
            if (measured) {
                waits.add((entered - began) / 1e9);
            }
            if (ended - from >= order.length) {
                end.complete(null);
                return;
            }
            served += measured ? 1 : 0;
            began = ended;
            cycle();
        }

        Tally tally() {
            return new Tally(served, cycles, waits.build().toArray());
        }
    }
}
