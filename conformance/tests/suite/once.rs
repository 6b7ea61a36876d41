use crate::support::*;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[tokio::test]
async fn one_host_runs_in_each_period_though_it_finishes_before_the_others_start() {
    let bed = Bed::new(FOREVER).await;
    let hosts = [bed.client.clone(), bed.another().await, bed.another().await];
    let fire = async |host: &Client| host.mutex("job").once_per(L * 2).run(|_| sleep(ms(50))).await;
    let mut next_in = loop {
        if let Err(Error::AlreadyRan { next_in }) = fire(&hosts[0]).await {
            break next_in;
        }
    };
    for first in 1..3 {
        sleep(next_in + ms(2)).await;
        assert_eq!(fire(&hosts[first]).await, Ok(()));
        for later in [1, 2] {
            let Err(Error::AlreadyRan { next_in: left }) = fire(&hosts[(first + later) % 3]).await
            else {
                panic!("it ran twice");
            };
            next_in = left;
        }
    }
}

#[tokio::test]
async fn a_run_does_not_overlap_the_last_and_being_busy_spends_no_period() {
    let bed = Bed::new(FOREVER).await;
    let job = bed.client.mutex("job");
    let slow = job.once_per(ms(100)).await.unwrap();
    sleep(ms(110)).await;
    assert!(matches!(job.once_per(YEAR).await, Err(Error::Busy { .. })));
    slow.unlock().await.unwrap();
    drop(job.once_per(YEAR).await.unwrap());
    assert!(matches!(job.once_per(YEAR).await, Err(Error::AlreadyRan { .. })));
    assert!(job.try_lock().await.is_ok(), "a run by hand is still possible");
}

#[tokio::test]
async fn a_cancelled_attempt_spends_no_period() {
    let bed = Bed::new(FOREVER).await;
    let (client, proxy) = bed.proxied().await;
    proxy.hold_replies();
    let attempt = started(client.mutex("job").once_per(YEAR)).await;
    bed.expect("job", 1, 0).await;
    drop(attempt);
    bed.expect("job", 0, 0).await;
    assert!(bed.client.mutex("job").once_per(YEAR).await.is_ok());
}

#[tokio::test]
async fn an_owner_that_holds_the_name_runs_once_too() {
    let bed = Bed::new(FOREVER).await;
    let job = bed.client.owner().mutex("job");
    let outer = job.lock().await.unwrap();
    drop(job.once_per(YEAR).await.unwrap());
    assert!(matches!(job.once_per(YEAR).await, Err(Error::AlreadyRan { .. })));
    outer.unlock().await.unwrap();
    let again = bed.another().await.mutex("job").once_per(YEAR).await;
    assert!(matches!(again, Err(Error::AlreadyRan { .. })));
}

#[tokio::test]
async fn after_a_loss_of_data_the_job_is_told_or_skipped_until_the_period_ends() {
    let bed = Bed::new(L).await;
    let once = |name, period| bed.client.mutex(name).once_per(period).timeout(FOREVER);
    assert!(!once("job", YEAR).skip_if_unsure().await.unwrap().may_have_run());
    bed.server.flush();
    let skipped = once("job", YEAR).skip_if_unsure().await;
    assert!(matches!(skipped, Err(Error::MayHaveRun { .. })), "{skipped:?}");
    assert!(once("job", YEAR).await.unwrap().may_have_run());
    assert!(matches!(once("job", YEAR).await, Err(Error::AlreadyRan { .. })));
    assert!(!once("frequent", ms(500)).await.unwrap().may_have_run());
}
