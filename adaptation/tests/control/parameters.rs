use isobar_adaptation::{Effect, Parameter};

#[test]
fn a_bad_declaration_is_refused_with_its_cause() {
    let good = || Parameter::new("size", 110.0, 10.0, 50.0).unwrap();
    let cases = [
        (Parameter::new(" ", 1.0, 0.0, 1.0), "needs a name"),
        (Parameter::new("size", 5.0, 5.0, 5.0), "`size` is empty"),
        (Parameter::new("size", f64::NAN, 5.0, 5.0), "must be finite"),
        (Parameter::new("size", 5.0, f64::INFINITY, 5.0), "must be finite"),
        (Parameter::higher_is_accurate("size", 110.0, 10.0), "minimum 110 is above its maximum 10"),
        (Parameter::lower_is_accurate("size", 0.5, 0.1), "inverted"),
        (good().with_initial(111.0), "111 of `size` is outside its range, 10 to 110"),
        (good().with_initial(f64::NAN), "outside its range"),
        (good().with_increment(0.0), "increment"),
        (good().with_increment(101.0), "width 100"),
        (good().with_effects(Effect::Neither, Effect::Relieves), "nothing to trade"),
    ];
    for (result, cause) in cases {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn either_end_may_be_the_accurate_one() {
    let size = Parameter::higher_is_accurate("size", 10.0, 110.0).unwrap();
    let error = Parameter::lower_is_accurate("error", 1.0, 5.0).unwrap();
    assert_eq!((size.initial(), size.accuracy(35.0)), (110.0, 0.25));
    assert_eq!((error.initial(), error.accuracy(4.0)), (1.0, 0.25));
}

#[test]
fn the_initial_value_is_moved_to_an_increment_or_an_end() {
    let size = Parameter::higher_is_accurate("size", 10.0, 110.0).unwrap().with_increment(30.0).unwrap();
    assert_eq!(size.initial(), 110.0);
    assert_eq!(size.with_initial(45.0).unwrap().initial(), 40.0);
}
