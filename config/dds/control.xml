<?xml version="1.0" encoding="UTF-8"?>
<!-- These nodes receive over UDP only. A process killed while it holds the lock of its Fast DDS
     shared-memory port stops everyone who publishes to it for seconds, and that must not be the arm.
     A quick heartbeat gets a lost datagram sent again before the history moves on. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="pes_ros" is_default_profile="true">
    <rtps>
      <defaultUnicastLocatorList>
        <locator><udpv4/></locator>
      </defaultUnicastLocatorList>
      <listenSocketBufferSize>4194304</listenSocketBufferSize>
      <!-- A new node can miss the one reply to its announcement, and then waits for the other's
           next. By default there are five at the start, and then one every 3 s. -->
      <builtin>
        <discovery_config>
          <initialAnnouncements><count>20</count></initialAnnouncements>
          <leaseAnnouncement><sec>0</sec><nanosec>500000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
  <data_writer profile_name="pes_ros_writer" is_default_profile="true">
    <times>
      <heartbeatPeriod><sec>0</sec><nanosec>200000000</nanosec></heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
