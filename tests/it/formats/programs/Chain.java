/** Computes and allocates three calls deep, while two threads contend for a lock. */
public class Chain {
    static final Object LOCK = new Object();
    static volatile Object sink;

    static void inner(long until) {
        for (long sum = 1; System.nanoTime() < until; sink = new long[] {sum}.clone()) {
            for (int i = 0; i < 2000; i++) sum += sum * i % 1009;
            sink = new byte[20_000];
        }
    }

    static void middle(long until) { inner(until); }

    static void outer(long until) { middle(until); }

    static void hold() {
        synchronized (LOCK) {
            try { Thread.sleep(100); } catch (InterruptedException stopped) { throw new IllegalStateException(stopped); }
        }
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 2; i++) new Thread(Chain::hold, "holder-" + i).start();
        outer(System.nanoTime() + 1_500_000_000L);
    }
}
