//! A camera, a ROS topic or a recording, as one kind of thing.

use std::time::Duration;

use acclimate_nvmm::Bridge;
use acclimate_pipelines::{Camera, Next, Shot, Status, Transform};
use acclimate_ros::{Node, Subscriber};

use super::{Plan, direct, played::Played};
use crate::{Error, Options, rig::Rig, session::Team, site::Feed};

pub enum Input {
    Camera(Camera, Option<Bridge>),
    /// With the last image's frame id.
    Topic(Subscriber, String),
    Played(Played),
}

impl Input {
    pub fn open(plan: &Plan, options: &Options, rig: &Rig, ros: Option<&Node>) -> Result<Self, Error> {
        Ok(match &plan.feed {
            Feed::Camera(address) => {
                let (camera, bridge) = direct::open(plan, address, options, rig)?;
                Self::Camera(camera, bridge)
            }
            Feed::Topic(topic) => Self::Topic(ros.expect("a topic has a node").subscribe(topic)?, String::new()),
            Feed::Played(path) => Self::Played(Played::start(path, options.pace)?),
        })
    }

    pub fn next(&mut self, wait: Duration, team: &mut Team) -> Next {
        match self {
            Self::Camera(camera, Some(bridge)) => direct::next(camera, bridge, wait, team),
            Self::Camera(camera, None) => camera.next(wait),
            Self::Played(played) => played.next(wait),
            Self::Topic(topic, frame_id) => topic.next(wait).map_or(Next::Waiting, |image| {
                let acclimate_ros::Image { frame, sequence, captured, arrived, .. } = image;
                *frame_id = image.frame_id;
                let source = [frame.width, frame.height];
                Next::Shot(Shot {
                    frame,
                    sequence,
                    captured,
                    rtp: None,
                    arrived,
                    source,
                    transform: Transform::IDENTITY,
                })
            }),
        }
    }

    /// What ROS calls the coordinates of the last frame.
    pub fn frame_id(&self) -> Option<&str> {
        if let Self::Topic(_, frame_id) = self { Some(frame_id) } else { None }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Camera(camera, _) => camera.status(),
            Self::Played(played) => played.status(),
            Self::Topic(topic, _) => {
                let (counts, problem) = (topic.counts(), topic.last_problem());
                Status {
                    connected: true,
                    received: counts.received,
                    dropped: counts.dropped,
                    problem,
                    ..Status::default()
                }
            }
        }
    }
}
