//! Puts a changed config in force. Masked values, and servers whose entry is the same, stay.

use std::time::SystemTime;

use super::lists::{List, Listing};
use super::member::Member;
use super::{Gateway, OWN_NAME, Order, names};
use callward::config::{Config, LogLevel};
use callward::hosting;
use callward::{Error, Guard};

impl Gateway {
    /// Checks and compiles a config for [`Gateway::reconfigure`], which takes a moment and so needs
    /// only a clone of the guard in force.
    pub fn prepare(in_force: &Guard, config: Config) -> Result<Guard, Error> {
        names::check_servers(&config)?;
        hosting::successor(in_force, config)
    }

    /// Applies the result of [`Gateway::prepare`]. An error leaves the last good config in force,
    /// and is reported until the next success.
    pub fn reconfigure(&mut self, prepared: Result<Guard, String>, now: SystemTime) -> Vec<Order> {
        self.turn(now, |gateway| match prepared {
            Ok(guard) => gateway.apply(guard),
            Err(why) => {
                let problem = format!("{why}; the last good config stays in force");
                gateway.report(LogLevel::Error, "config_rejected", OWN_NAME, &problem);
                gateway.config_problem = Some(gateway.guard.redact(&problem).into_owned());
            }
        })
    }

    fn apply(&mut self, guard: Guard) {
        (self.guard, self.config_problem) = (guard.clone(), None);
        let (servers, now) = (&guard.config().servers, self.now);
        self.at_front(|front| hosting::move_session(front, &guard, now));
        self.report(LogLevel::Info, "config_applied", OWN_NAME, "the changed config is in force");
        for index in (0..self.members.len()).rev() {
            let member = &mut self.members[index];
            if servers.get(&member.name) == Some(&member.server) {
                member.listings.iter_mut().for_each(Listing::go_stale);
                self.drive(index, |session| hosting::move_session(session, &guard, now));
            } else {
                self.disconnect(index);
                let name = self.members.remove(index).name;
                self.report(
                    LogLevel::Info,
                    "server_stopped",
                    &name,
                    "stopped, since its entry in the config changed",
                );
            }
        }
        for (name, server) in servers.iter().filter(|_| !self.is_ending) {
            if !self.members.iter().any(|member| member.name == *name) {
                self.members.push(Member::new(name, server));
            }
        }
        self.members.sort_by_key(|member| servers.get_index_of(&member.name));
        (0..self.members.len()).for_each(|index| self.look_after(index));
        self.has_news = true;
        self.announce(&List::ALL);
    }
}
